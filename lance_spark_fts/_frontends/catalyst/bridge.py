"""Compiles the sources in java/ into the session's JVM, and answers its questions."""

import json
import re
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from string import Template
from typing import Any

import pyarrow as pa
from pyspark.java_gateway import ensure_callback_server_started
from pyspark.sql import DataFrame, SparkSession

from lance_spark_fts._delivery.scans import scan_in_tasks
from lance_spark_fts._delivery.types import spark_schema
from lance_spark_fts._execution.outputs import output_schema
from lance_spark_fts._execution.scan import scan_on_driver
from lance_spark_fts._execution.snapshots import open_snapshot
from lance_spark_fts._frontends.calls import FUNCTIONS
from lance_spark_fts._frontends.catalyst.bind import bind
from lance_spark_fts._frontends.catalyst.edits import as_json, decode, encode
from lance_spark_fts._frontends.catalyst.leaves import leaf_request
from lance_spark_fts._frontends.catalyst.nodes import read_nodes
from lance_spark_fts._frontends.catalyst.pushdown import push_down
from lance_spark_fts._model.errors import Refusal
from lance_spark_fts._model.scan_pb2 import ScanRequest, Table
from lance_spark_fts._model.settings import PREFIX, Settings
from lance_spark_fts._model.tables import FORMAT


class Bridge:
    """One serves all the sessions of a SparkContext."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._override: Settings | None = None
        ensure_callback_server_started(spark.sparkContext._gateway)
        self._java = _compile(spark)
        self._java.start(self, FORMAT, PREFIX, ",".join(FUNCTIONS))

    def install(self, spark: SparkSession) -> None:
        self._java.install(spark._jsparkSession)

    def share_functions(self, spark: SparkSession) -> None:
        self._java.shareFunctions(spark._jsparkSession)

    def disable(self) -> None:
        self._java.disable()

    @contextmanager
    def on_driver(self) -> Iterator[None]:
        """Ignores the session's settings."""
        self._override = Settings(execution="driver")
        try:
            yield
        finally:
            self._override = None

    def frame(
        self, spark: SparkSession, request: ScanRequest, schema: pa.Schema, label: str, select: str = ""
    ) -> DataFrame:
        """A request with partitions is final. One without is a table that the hook will plan."""
        leaf = spark_schema(schema).json(), encode(request), label, bool(request.partitions), request.HasField("driver")
        return DataFrame(self._java.frame(spark._jsparkSession, *leaf, select), spark)

    def settings(self, spark: SparkSession) -> Settings:
        return self._settings(json.loads(self._java.describeSession(spark._jsparkSession)))

    def table_of(self, frame: DataFrame) -> Table | None:
        leaf = json.loads(self._java.describeTable(frame.sparkSession._jsparkSession, frame._jdf))
        return leaf_request(leaf.get("request"), leaf.get("options")).table if leaf else None

    def _settings(self, session: dict[str, Any]) -> Settings:
        return self._override or Settings.read(session["conf"], session["cores"])

    def apply(self, question: str) -> str | bytes:
        """Called from the JVM, on any of its threads."""
        try:
            answer = self._answer(json.loads(question))
        except Refusal as refusal:
            answer = {"refusal": str(refusal)}
        except Exception:
            answer = {"bug": f"lance-spark-fts failed. Please report this:\n{traceback.format_exc()}"}
        return answer if isinstance(answer, bytes) else json.dumps(answer, default=as_json)

    def _answer(self, question: dict[str, Any]) -> dict[str, Any] | bytes:
        if question["step"] == "run":
            return self._run(decode(question["request"]))
        nodes, settings = read_nodes(question["nodes"]), self._settings(question)
        if question["step"] == "bind":
            return bind(nodes, settings, may_plan=question["nothingCached"]).answer()
        return push_down(nodes, settings).answer()

    def _run(self, request: ScanRequest) -> dict[str, Any] | bytes:
        if request.HasField("driver") and (rows := scan_on_driver(request)) is not None:
            if not rows.num_rows:
                return b""
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, rows.schema) as writer:
                writer.write_table(rows)
            return bytes(sink.getvalue())
        frame = scan_in_tasks(self._spark, request, output_schema(open_snapshot(request.table), request.outputs))
        key = uuid.uuid4().hex
        self._java.offer(key, frame._jdf.queryExecution().analyzed())
        return {"plan": key}

    class Java:
        implements = ("java.util.function.Function",)


def _compile(spark: SparkSession) -> Any:
    jvm: Any = spark._jvm
    session_class = spark._jsparkSession.getClass()
    loader = session_class.getClassLoader()
    tree_node = loader.loadClass("org.apache.spark.sql.catalyst.trees.TreeNode")
    seq = tree_node.getMethod("children", None).getReturnType().getName()
    source = Template(_as_one_source()).safe_substitute(
        Seq=seq,
        IndexedSeq=seq.replace("Seq", "IndexedSeq"),
        Session=session_class.getName(),
        Dataset=session_class.getName().replace("SparkSession", "Dataset"),
    )
    compiler = jvm.org.codehaus.janino.SimpleCompiler()
    compiler.setParentClassLoader(loader)
    compiler.cook(source)
    return compiler.getClassLoader().loadClass("lance_spark_fts.Bridge").newInstance()


def _as_one_source() -> str:
    """Janino's simple compiler takes one."""
    text = "\n".join(file.read_text() for file in resources.files(__package__).joinpath("java").iterdir())
    heading = re.compile(r"^(?:package|import) .*;$", re.M)
    return "\n".join([*dict.fromkeys(heading.findall(text)), heading.sub("", text)])
