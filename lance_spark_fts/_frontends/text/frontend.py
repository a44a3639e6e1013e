"""The client's side. It never touches a table's storage: one small job does that for it."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from sqlglot import exp

from lance_spark_fts._delivery.jobs import call_in_task
from lance_spark_fts._delivery.scans import live_frame, scan_in_tasks
from lance_spark_fts._delivery.types import spark_schema
from lance_spark_fts._delivery.versions import our_conf
from lance_spark_fts._execution.snapshots import open_snapshot
from lance_spark_fts._frontends.calls import FUNCTIONS
from lance_spark_fts._frontends.frontend import Frontend
from lance_spark_fts._frontends.text.expressions import NotPlain, Reader
from lance_spark_fts._frontends.text.rewrite import Known, rewrite
from lance_spark_fts._frontends.text.scopes import cte_named
from lance_spark_fts._frontends.text.statement import (
    Span,
    Statement,
    argument_span,
    calls_a_search,
    query_span,
    table_name,
    with_named_parameters,
)
from lance_spark_fts._maintenance.cluster import Result
from lance_spark_fts._model.columns import parse_path, quote
from lance_spark_fts._model.errors import Refusal
from lance_spark_fts._model.scan_pb2 import Table
from lance_spark_fts._model.settings import PREFIX, Settings
from lance_spark_fts._model.tables import FORMAT, locate_by_options, with_storage_defaults
from lance_spark_fts._model.types import why_unreadable
from lance_spark_fts._planning.explain import Scan

_MENTIONS_A_SEARCH = re.compile("|".join(FUNCTIONS), re.I)


class TextFrontend(Frontend):
    def __init__(self, spark: SparkSession) -> None:
        super().__init__(spark)
        # What `frame` has handed out, so that views of it can be recognized, by Spark's hash of its plan.
        self._frames: dict[int, tuple[DataFrame, Table]] = {}

    @cached_property
    def _cores(self) -> int:
        """A client cannot ask, but Spark splits a range by its default parallelism."""
        (row,) = self.spark.range(1 << 16).selectExpr("spark_partition_id() AS id").groupBy().max().collect()
        return int(row[0]) + 1

    def settings(self) -> Settings:
        return Settings.read(our_conf(self.spark), self._cores, has_driver=False)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return call_in_task(self.spark, function, *arguments)

    def frame(self, table: Table) -> DataFrame:
        settings = self.settings()
        reachable = with_storage_defaults(table, settings.storage_options)
        schema, size, unreadable = self.call(_describe, reachable)
        readable = spark_schema(pa.schema(field for field in schema if field.name not in unreadable))
        frame = live_frame(self.spark, reachable, readable, settings, size)
        if unreadable:
            # Spark evaluates these only in the queries that select them.
            failing = {name: F.raise_error(message).cast("binary") for name, message in unreadable.items()}
            frame = frame.withColumns(failing).select(*map(quote, schema.names))
        self._frames[frame.semanticHash()] = frame, table
        return frame

    def scan(self, scan: Scan) -> DataFrame:
        return scan_in_tasks(self.spark, scan.request, scan.schema, f"LanceScan({scan.description})", scan.size_bytes)

    def query(self, table: Table, text: str) -> DataFrame:
        return self._run(Statement(text), {}, {("searched",): table})

    def sql(self, text: str, args: Any = None, **fields: Any) -> DataFrame:
        if not _MENTIONS_A_SEARCH.search(text) or not calls_a_search(text):
            return self.plain_sql(text, args, **fields)
        if fields:
            raise Refusal("On Spark Connect, a query with a search cannot have {fields}. Use views and :parameters.")
        text, parameters = with_named_parameters(text, args)
        statement = Statement(text)
        # Spark checks the query as it was written, and names its columns.
        names = self.plain_sql(statement.text_of(query_span(statement.query)), parameters).columns
        candidates = {table_name(table) for table in statement.tables if not cte_named(table)}
        tables = {name: table for name in candidates if (table := self.table_named(quote(*name)))}
        result = self._run(statement, parameters, tables)
        return result.toDF(*names) if statement.is_query else result

    def table_named(self, name: str) -> Table | None:
        with suppress(AnalysisException):
            named = self.spark.table(name)
            frame, table = self._frames.get(named.semanticHash(), (None, None))
            return table if frame is not None and named.sameSemantics(frame) else self._catalog_table(name)
        return None

    def check_catalog_table(self, table: Table) -> None:
        if table.storage_options:
            raise Refusal(
                "A Spark Connect client cannot read storage options back from the catalog. "
                f"Give them as settings: {PREFIX}storage.<key>."
            )

    def _catalog_table(self, name: str) -> Table | None:
        """DESCRIBE says nothing of a Python data source's table, and this does."""
        *namespace, table = parse_path(name)
        if not re.fullmatch(r"\w+", table):
            return None
        rows = self.plain_sql(
            f"SHOW TABLE EXTENDED {f'IN {quote(*namespace)}' * bool(namespace)} LIKE '{table}'"
        ).collect()
        rows = [row for row in rows if not (namespace and row.isTemporary)]
        facts = dict(re.findall(r"^([\w ]+): (.*)$", rows[0].information, re.M)) if len(rows) == 1 else {}
        if facts.get("Provider", "").lower() != FORMAT:
            return None
        stored = re.findall(r"([\w.]+)=(.*?)(?:, (?=[\w.]+=)|\]$)", facts.get("Storage Properties", ""))
        options = {key: value for key, value in stored if not value.endswith("(redacted)")}
        return locate_by_options(options | {"location": facts["Location"]})

    def _run(
        self, statement: Statement, parameters: dict[str, Any], tables: Mapping[tuple[str, ...], Table]
    ) -> DataFrame:
        settings = self.settings()
        plain = {key: value for key, value in parameters.items() if type(value) in (bool, int, str, type(None))}
        reachable = {name: with_storage_defaults(table, settings.storage_options) for name, table in tables.items()}
        known = Known(reachable, plain, self._constants(statement, Reader(statement.text, plain), parameters), settings)
        rewritten = self.call(rewrite, statement.text, known)
        return self.plain_sql(
            rewritten.template, parameters, **{name: self.scan(scan) for name, scan in rewritten.scans.items()}
        )

    def _constants(self, statement: Statement, reader: Reader, parameters: dict[str, Any]) -> dict[Span, object]:
        spans = []
        for argument in (argument for call in statement.calls for argument in call.expressions):
            try:
                reader.constant(argument)
            except NotPlain:
                if not argument.find(exp.Column, exp.Query, exp.Rand, exp.Uuid, exp.Anonymous):
                    spans.append(argument_span(argument))
        if not spans:
            return {}
        (row,) = self.plain_sql(f"SELECT {', '.join(map(statement.text_of, spans))}", parameters).collect()
        return dict(zip(spans, row, strict=True))


def _describe(table: Table) -> tuple[pa.Schema, int, dict[str, str]]:
    snapshot = open_snapshot(table)
    unreadable = {field.name: message for field in snapshot.schema if (message := why_unreadable(field))}
    return snapshot.readable_schema, snapshot.size_bytes, unreadable
