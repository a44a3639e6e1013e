"""Gives each of many query texts its best hits. `search_join` and `lance_search` both come here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lance_spark_fts._execution.failures import lance_errors
from lance_spark_fts._execution.hits import NO_HITS, RowIds, Scores
from lance_spark_fts._execution.outputs import OutputReader, output_schema
from lance_spark_fts._execution.ranking import ranked
from lance_spark_fts._execution.scope import Scope
from lance_spark_fts._execution.snapshots import open_snapshot
from lance_spark_fts._model.columns import Path, parse_path, resolve, text_column
from lance_spark_fts._model.errors import Refusal
from lance_spark_fts._model.scan_pb2 import Output, Partition, Table
from lance_spark_fts._model.searches import Search, read_search, search_function
from lance_spark_fts._planning.outputs import check_search, column_output
from lance_spark_fts._planning.scans import require_readable

# How many hits are gathered before their columns are fetched together.
_FETCH_ROWS = 32_768
_FETCH_BYTES = 32 << 20

RANKING = pa.schema([("_score", pa.float32()), ("_rank", pa.int32())])


@dataclass(frozen=True)
class Join:
    table: Table
    search: Search
    paths: Sequence[Path]
    limit: int | None
    outputs: Sequence[Output]
    filter: str = ""
    # A query without hits gives one row of NULLs.
    keep_missed: bool = False


def plan_join(
    table: Table,
    kind: str,
    columns: Sequence[str],
    options: Mapping[str, str],
    limit: int | None,
    select: Sequence[str] | None,
) -> Join:
    snapshot = open_snapshot(table)
    search = read_search(search_function(kind, len(columns)), options)
    paths = [parse_path(text_column(parse_path(column), snapshot.schema)) for column in columns]
    # Refuses now whatever would be refused for every text.
    check_search(snapshot, search, paths, "")
    names = snapshot.schema.names if select is None else [resolve((name,), snapshot.schema)[0][0] for name in select]
    if clash := next((name for name in names if name.lower() in RANKING.names), None):
        raise Refusal(
            f"The table's column {clash} clashes with the one that the search adds. Leave it out with select."
        )
    outputs = [column_output(name) for name in names]
    require_readable(snapshot, outputs)
    return Join(snapshot.table, search, paths, limit, outputs)


def hits_schema(join: Join) -> pa.Schema:
    return pa.schema([*output_schema(open_snapshot(join.table), join.outputs), *RANKING])


def join_texts(
    join: Join, texts: Sequence[str | None], partition: Partition | None = None
) -> Iterator[tuple[pa.Array, pa.RecordBatch]]:
    """Batches of hits, each with the places of their texts."""
    scope = Scope(open_snapshot(join.table), partition)
    snapshot = scope.snapshot
    chunk = max(1, min(_FETCH_ROWS, _FETCH_BYTES * snapshot.rows // max(1, snapshot.size_bytes)))

    def hits_of(text: str | None) -> tuple[RowIds, Scores]:
        if not text or join.limit == 0:
            return NO_HITS.ids, NO_HITS.scores
        return ranked(scope, check_search(snapshot, join.search, join.paths, text).query, join.limit, join.filter)

    with lance_errors(join.table):
        found: list[tuple[RowIds, Scores]] = []
        rows = 0
        for place, text in enumerate(texts):
            found.append(hits_of(text))
            rows += len(found[-1][0])
            if rows >= chunk or place == len(texts) - 1:
                yield from _fetch(join, scope, found, place + 1 - len(found), chunk)
                found, rows = [], 0


def _fetch(
    join: Join, scope: Scope, found: Sequence[tuple[RowIds, Scores]], first_place: int, chunk: int
) -> Iterator[tuple[pa.Array, pa.RecordBatch]]:
    schema = hits_schema(join)
    counts = np.array([len(ids) for ids, _ in found])
    ids, scores = (np.concatenate(parts) for parts in zip(*found, strict=True))
    places = np.repeat(np.arange(len(found)), counts)
    ranks = (np.arange(len(ids)) - (np.cumsum(counts) - counts)[places] + 1).astype(np.int32)
    for start in range(0, len(ids), chunk):
        part = slice(start, start + chunk)
        columns = [*_columns(join, scope, ids[part]), pa.array(scores[part]), pa.array(ranks[part])]
        yield pa.array(places[part] + first_place), pa.RecordBatch.from_arrays(columns, schema=schema)
    if join.keep_missed and len(missed := np.flatnonzero(counts == 0)):
        yield pa.array(missed + first_place), no_hits(schema, len(missed))


def no_hits(schema: pa.Schema, rows: int) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(rows, field.type) for field in schema], schema=schema)


def _columns(join: Join, scope: Scope, ids: RowIds) -> list[pa.Array]:
    """Reads each row once, however many queries hit it."""
    if not join.outputs:
        return []
    read_ids, batches = zip(*OutputReader().read(scope.only(np.unique(ids)), join.outputs), strict=True)
    stored = np.concatenate(read_ids)
    order = np.argsort(stored)
    rows = pa.Table.from_batches(batches).take(order[np.searchsorted(stored, ids, sorter=order)])
    return [column.combine_chunks() for column in rows.columns]
