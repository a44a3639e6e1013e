"""What the package costs a session: its first search, its other queries, and memory."""

import gc
import time
from pathlib import Path

from benchmarks.measure import fresh, report
from benchmarks.workloads import TOP


def start(setting):
    plain, search = fresh("first_plain_query"), fresh("first_search", setting.table(), TOP.sql("red wine"))
    rows = [
        ["a new session's first plain query, s", f"{plain:.2f}"],
        ["import, enable, load a table and the first search, s", f"{search:.2f}"],
        ["added to a query that touches no Lance table, ms", f"{fresh('added_to_other_queries'):.2f}"],
    ]
    report("Starting", ["", "time"], rows)


def memory(setting):
    spark, texts = setting.spark, TOP.texts(setting, 100)
    runtime, gateway = spark._jvm.java.lang.Runtime.getRuntime(), spark.sparkContext._gateway

    def after(searches):
        for place in range(searches):
            spark.sql(TOP.sql(texts[place % len(texts)])).collect()
        for _ in range(3):
            gc.collect()
            spark.sql("SELECT 1").collect()
            runtime.gc()
        # py4j releases references from a thread of its own.
        time.sleep(3)
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * 4096
        references = gateway.java_gateway_server.getGateway().getBindings().size()
        return [
            resident >> 20,
            (runtime.totalMemory() - runtime.freeMemory()) >> 20,
            references,
            len(spark.catalog.listTables()),
        ]

    # Spark's UI store keeps the last 1,000 queries, so it is filled first.
    rows = [["after 1,200 searches", *after(1_200)], ["after 5,000 more", *after(5_000)]]
    report("Memory of the driver", ["", "Python, MB", "JVM heap, MB", "py4j references", "views"], rows)
    peaks = [
        [
            "streaming nearly every row of a search",
            *(fresh("worker_peak_megabytes", "search", setting.table(copies=n), n) for n in (1, 10)),
        ],
        ["writing one partition", *(fresh("worker_peak_megabytes", "write", setting.parquet, n) for n in (1, 10))],
    ]
    report("Peak memory of a worker", ["MB", "the corpus", "ten times its rows"], peaks)
