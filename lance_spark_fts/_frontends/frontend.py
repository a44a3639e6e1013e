"""What the public API needs of a session, whichever kind it is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from lance_spark_fts._delivery.jobs import map_in_tasks
from lance_spark_fts._maintenance.cluster import Result
from lance_spark_fts._model.scan_pb2 import Table
from lance_spark_fts._model.settings import Settings
from lance_spark_fts._model.tables import with_storage_defaults
from lance_spark_fts._planning.explain import Scan


class Frontend(ABC):
    """Also the Cluster that writes and index builds run on."""

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    @abstractmethod
    def settings(self) -> Settings: ...

    @abstractmethod
    def call(self, function: Callable[..., Result], *arguments: Any) -> Result: ...

    @abstractmethod
    def frame(self, table: Table) -> DataFrame:
        """The whole table, in which searches can be planned."""

    @abstractmethod
    def scan(self, scan: Scan) -> DataFrame: ...

    @abstractmethod
    def query(self, table: Table, text: str) -> DataFrame:
        """A SELECT from this one table, which it calls `searched`."""

    @abstractmethod
    def table_named(self, name: str) -> Table | None:
        """The Lance table that a catalog table or a view is, if it is one."""

    def best_rows(self, table: Table, condition: str, limit: int | None) -> DataFrame:
        text = f"SELECT *, lance_score() AS _score FROM searched WHERE {condition} ORDER BY _score DESC"
        return self.query(table, text if limit is None else f"{text} LIMIT {limit}")

    def check_catalog_table(self, table: Table) -> None:  # noqa: B027
        """Refuses a table that this session could declare but not find again."""

    def sql(self, text: str, args: Any = None, **fields: Any) -> DataFrame:
        return self.plain_sql(text, args, **fields)

    def plain_sql(self, text: str, args: Any = None, **fields: Any) -> DataFrame:
        return type(self.spark).sql(self.spark, text, args, **fields)

    def map(self, name: str, function: Callable[..., Result], items: Sequence[Any], *arguments: Any) -> list[Result]:
        return map_in_tasks(self.spark, name, function, items, *arguments)

    def reachable(self, table: Table) -> Table:
        """With the session's storage options."""
        return with_storage_defaults(table, self.settings().storage_options)
