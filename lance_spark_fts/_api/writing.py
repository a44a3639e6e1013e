"""Writes a DataFrame through a front end."""

from pyspark.sql import DataFrame

from lance_spark_fts._delivery.jobs import for_each_partition
from lance_spark_fts._delivery.types import arrow_schema
from lance_spark_fts._frontends.frontend import Frontend
from lance_spark_fts._maintenance.writing import finish_write, plan_write, write_rows
from lance_spark_fts._model.scan_pb2 import Table


def write_frame(
    frontend: Frontend, df: DataFrame, table: Table, mode: str, max_rows_per_file: int | None = None
) -> None:
    write = frontend.call(plan_write, frontend.reachable(table), arrow_schema(df.schema), mode, max_rows_per_file)
    if write is not None:
        written = for_each_partition(df, f"Write {table.uri}", write_rows, write)
        finish_write(frontend, write, [fragment for fragments in written for fragment in fragments])
