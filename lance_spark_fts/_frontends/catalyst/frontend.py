"""Installs the planning hook in a classic session, and proves that it works there."""

import tempfile
from collections.abc import Callable
from typing import Any

import lance
import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from lance_spark_fts._delivery.versions import mend_unpersist
from lance_spark_fts._execution.snapshots import open_snapshot
from lance_spark_fts._frontends.catalyst.bridge import Bridge
from lance_spark_fts._frontends.frontend import Frontend
from lance_spark_fts._maintenance.cluster import Result
from lance_spark_fts._model.scan_pb2 import ScanRequest, Table
from lance_spark_fts._model.settings import Settings
from lance_spark_fts._model.tables import locate
from lance_spark_fts._planning.explain import Scan


class HookFailure(Exception):
    pass


class CatalystFrontend(Frontend):
    def __init__(self, spark: SparkSession) -> None:
        """The SQL functions must be registered. After a HookFailure no rule of ours does anything."""
        super().__init__(spark)
        context: Any = spark.sparkContext
        bridge = getattr(context, "_lance_fts_bridge", None)
        try:
            self._bridge = bridge or Bridge(spark)
            self._bridge.install(spark)
            if bridge is None:
                self._prove()
                self._bridge.share_functions(spark)
        except Exception as error:
            # Whatever the cause: py4j reports a missing class as a TypeError, for one.
            if bridge is None and hasattr(self, "_bridge"):
                self._bridge.disable()
            raise HookFailure(str(error).strip().partition("\n")[0]) from error
        context._lance_fts_bridge = self._bridge

    def settings(self) -> Settings:
        return self._bridge.settings(self.spark)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return function(*arguments)

    def frame(self, table: Table) -> DataFrame:
        return self.query(table, "")

    def scan(self, scan: Scan) -> DataFrame:
        return self._bridge.frame(self.spark, scan.request, scan.schema, scan.description)

    def query(self, table: Table, text: str) -> DataFrame:
        schema = open_snapshot(self.reachable(table)).readable_schema
        return self._bridge.frame(self.spark, ScanRequest(table=table), schema, table.uri, text)

    def sql(self, text: str, args: Any = None, **fields: Any) -> DataFrame:
        if args or fields or "lance_" not in text:
            return self.plain_sql(text, args, **fields)
        # PySpark would first spend several calls into the JVM on an empty list of parameters.
        return DataFrame(self.spark._jsparkSession.sql(text), self.spark)

    def table_named(self, name: str) -> Table | None:
        try:
            return self._bridge.table_of(self.spark.table(name))
        except AnalysisException:
            return None

    def _prove(self) -> None:
        """A vendor's Catalyst may accept our rules and still not run them as Apache's does."""
        with tempfile.TemporaryDirectory() as folder, self._bridge.on_driver():
            rows = pa.table({"id": [1, 2, 3, 4], "text": ["x y", "z", "x x", "x"]})
            lance.write_dataset(rows, folder).create_scalar_index("text", "INVERTED")
            # The first is planned as a whole, and the second goes through the optimizer.
            for test in "id < 4", "abs(id) < 4":
                frame = self.best_rows(locate(folder), f"lance_match(text, 'x') AND {test}", 2)
                ids = [row.id for row in frame.collect()]
                if ids != [3, 1] or frame._jdf.queryExecution().executedPlan().nodeName() != "LanceScan":
                    raise HookFailure("a trial search was not planned or gave wrong rows")
            mend_unpersist(frame)
