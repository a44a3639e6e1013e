"""Spark's standalone master and two workers, and jobs through spark-submit, all started by docker/start."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.servers import ROOT, SPARK_ENV, START, free_port, kill, s3_server, server, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    with ExitStack() as stack:
        options, env = stack.enter_context(s3_server(folder / "s3"))
        env |= SPARK_ENV | {
            "MASTER": f"spark://127.0.0.1:{port}",
            "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
        }
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        stack.enter_context(server([START, "master"], folder / "master", port, env))
        workers = [stack.enter_context(server([START, "worker"], folder / f"worker{n}", env=env)) for n in range(2)]
        wait_for(lambda: (folder / "master/log").read_text().count("Registering worker") == 2, "the workers")
        yield SimpleNamespace(env=env, options=options, workers=workers)


def submit(cluster, folder, script, *arguments, conf=()):
    if isinstance(script, str):
        (folder / "job.py").write_text(textwrap.dedent(script))
        script = folder / "job.py"
    conf = ["spark.ui.enabled=false", "spark.scheduler.minRegisteredResourcesRatio=1", "spark.cores.max=2", *conf]
    command = [START, "job", *(f"--conf={each}" for each in conf), script, *arguments]
    with open(folder / "out", "w") as out:
        return subprocess.Popen(command, cwd=folder, env=os.environ | cluster.env, stdout=out, stderr=out)


def output(job, folder):
    code, text = job.wait(240), (folder / "out").read_text()
    assert code == 0, text[-4000:]
    return text


def test_the_example_job_keeps_credentials_out_of_its_logs(cluster, tmp_path):
    events = tmp_path / "events"
    events.mkdir()
    conf = ["spark.eventLog.enabled=true", f"spark.eventLog.dir={events}", "spark.eventLog.compress=false"]
    text = output(submit(cluster, tmp_path, ROOT / "examples/job.py", "s3a://docs/articles.lance", conf=conf), tmp_path)
    assert "Down first: [7, 1007, 2007]. Up: 49950." in text

    logged = "".join(file.read_text() for file in events.rglob("[!.]*") if file.is_file())
    ended = [json.loads(line) for line in logged.splitlines() if '"SparkListenerTaskEnd"' in line]
    assert {event["Task Info"]["Executor ID"] for event in ended} == {"0", "1"}
    assert "s3://docs/articles.lance" in logged
    for key in "access_key_id", "secret_access_key":
        assert cluster.options[key] not in logged + text


def test_an_executor_without_the_package_says_how_to_install_it(cluster, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['lance_spark_fts'] = None")
    script = """
        from pyspark.sql import SparkSession
        import lance_spark_fts as fts
        try:
            fts.write(SparkSession.builder.getOrCreate().range(2), "s3://docs/never.lance")
        except Exception as error:
            print("REFUSED", type(error).__name__, error)
    """
    (tmp_path / "driver").mkdir()
    job = submit(cluster, tmp_path / "driver", script, conf=[f"spark.executorEnv.PYTHONPATH={tmp_path}"])
    (line,) = (line for line in output(job, tmp_path / "driver").splitlines() if line.startswith("REFUSED"))
    assert "IllegalArgumentException" in line and "pip install lance-spark-fts" in line and "on executor" in line


def test_a_worker_killed_in_mid_query(cluster, tmp_path):
    script = """
        import os, pathlib, sys, time
        from pyspark import TaskContext
        from pyspark.sql import SparkSession
        import lance_spark_fts as fts

        spark, folder = SparkSession.builder.getOrCreate(), pathlib.Path(sys.argv[1])
        fts.write(spark.range(0, 40_000, 1, 4).selectExpr("id", "IF(id % 2 = 0, 'fox', 'dog') AS body"), "s3://docs/kill.lance")
        docs = fts.table(spark, "s3://docs/kill.lance")
        docs.create_index("body")

        def held(batches):
            for batch in batches:
                (folder / f"running-{TaskContext.get().partitionId()}-{TaskContext.get().attemptNumber()}").touch()
                while not (folder / "killed").exists():
                    time.sleep(0.1)
                yield batch

        hits = docs.to_df().filter("lance_match(body, 'fox')").select("id").mapInArrow(held, "id long")
        print("SAME", sorted(row.id for row in hits.collect()) == list(range(0, 40_000, 2)))
    """
    job = submit(cluster, tmp_path, script, tmp_path, conf=["spark.lance_fts.execution=tasks"])
    wait_for(lambda: len(list(tmp_path.glob("running-*-0"))) == 2 or job.poll() is not None, "both tasks")
    kill(cluster.workers[0])
    (tmp_path / "killed").touch()
    assert "SAME True" in output(job, tmp_path)
    assert list(tmp_path.glob("running-*-1"))
