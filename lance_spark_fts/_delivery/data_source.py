"""The Python data source `lance_fts`. The planning hook replaces its scans; without the hook it reads whole tables."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from lance import FragmentMetadata
from pyspark.sql import datasource
from pyspark.sql.types import StructType

from lance_spark_fts._delivery.scans import read_whole_table
from lance_spark_fts._delivery.types import arrow_schema, spark_schema
from lance_spark_fts._delivery.versions import has_arrow_data_source_writers
from lance_spark_fts._execution.scan import scan_partition
from lance_spark_fts._execution.snapshots import open_snapshot
from lance_spark_fts._maintenance.cluster import ThisProcess
from lance_spark_fts._maintenance.writing import Write, finish_write, plan_write, write_rows
from lance_spark_fts._model.errors import Refusal
from lance_spark_fts._model.scan_pb2 import ScanRequest, Table
from lance_spark_fts._model.settings import Settings
from lance_spark_fts._model.tables import FORMAT, locate_by_options, with_storage_defaults

# Spark keeps a catalog table's schema but does not pass its options to us, so its place travels in the schema too.
# Column metadata is copied along with columns, so it holds no credentials and is never trusted for a write.
_PLACE = "lance_fts.place"


def data_source_with(settings: Settings) -> type[datasource.DataSource]:
    """Spark's settings do not reach the process that plans a Python data source, so the class carries them."""

    class Configured(LanceDataSource):
        session_settings = settings

    return Configured


class LanceDataSource(datasource.DataSource):
    session_settings = Settings()

    @classmethod
    def name(cls) -> str:
        return FORMAT

    def schema(self) -> StructType:
        table = self._table(self.options)
        schema = spark_schema(open_snapshot(table).readable_schema)
        if "provider" in self.options:
            place = {"path": table.uri} | ({"version": str(table.version)} if table.HasField("version") else {})
            schema.fields[0].metadata = {_PLACE: json.dumps(place)}
        return schema

    def reader(self, schema: StructType) -> datasource.DataSourceReader:
        declared = json.loads(schema.fields[0].metadata.get(_PLACE, "{}"))
        table = self._table(self.options if "path" in self.options else declared | dict(self.options))
        return _Reader(read_whole_table(table, schema, self.session_settings))

    def writer(self, schema: StructType, overwrite: bool) -> datasource.DataSourceWriter:
        if not has_arrow_data_source_writers():
            raise Refusal(f"This Spark cannot write through format('{FORMAT}'). Use fts.write(df, uri).")
        mode, max_rows = "overwrite" if overwrite else "append", self.options.get("max_rows_per_file")
        write = plan_write(self._table(self.options), arrow_schema(schema), mode, max_rows)
        assert write is not None
        return _Writer(write)

    def _table(self, options: Mapping[str, str]) -> Table:
        return with_storage_defaults(locate_by_options(options), self.session_settings.storage_options)


class _Reader(datasource.DataSourceReader):
    def __init__(self, request: ScanRequest) -> None:
        self._request = request

    def partitions(self) -> list[datasource.InputPartition]:
        return [datasource.InputPartition(place) for place in range(len(self._request.partitions))]

    def read(self, partition: datasource.InputPartition) -> Iterator[pa.RecordBatch]:
        return scan_partition(self._request, self._request.partitions[partition.value])


@dataclass
class _Written(datasource.WriterCommitMessage):
    fragments: list[FragmentMetadata]


class _Writer(getattr(datasource, "DataSourceArrowWriter", datasource.DataSourceWriter)):  # type: ignore[misc]
    def __init__(self, write: Write) -> None:
        self._write = write

    def write(self, iterator: Iterator[pa.RecordBatch]) -> _Written:
        return _Written(write_rows(iterator, self._write))

    def commit(self, messages: list[Any]) -> None:
        finish_write(ThisProcess(), self._write, [fragment for message in messages for fragment in message.fragments])
