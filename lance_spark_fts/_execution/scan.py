"""Runs a ScanRequest. The driver and tasks both come here, which is why they give the same rows."""

from collections.abc import Iterator

import pyarrow as pa

from lance_spark_fts._execution.failures import lance_errors
from lance_spark_fts._execution.fusion import fuse
from lance_spark_fts._execution.hits import RowIds
from lance_spark_fts._execution.outputs import OutputReader, output_schema
from lance_spark_fts._execution.ranking import best_first, top_hits
from lance_spark_fts._execution.scope import Scope
from lance_spark_fts._execution.searcher import search
from lance_spark_fts._execution.snapshots import open_snapshot
from lance_spark_fts._execution.sorting import first_rows
from lance_spark_fts._model.scan_pb2 import COUNT, POSITION, Partition, ScanRequest, SortKey


class _TooLarge(Exception):
    pass


def scan_partition(request: ScanRequest, partition: Partition | None) -> Iterator[pa.RecordBatch]:
    """The partition's rows, in the table's order."""
    scope = Scope(open_snapshot(request.table), partition)
    with lance_errors(request.table):
        yield from _scan(scope, request, None)


def scan_on_driver(request: ScanRequest) -> pa.Table | None:
    """All of the answer, or None as soon as it proves larger than the request's bounds."""
    snapshot = open_snapshot(request.table)
    batches, rows, size = [], 0, 0
    try:
        with lance_errors(request.table):
            for batch in _scan(Scope(snapshot), request, request.driver.rows):
                batches.append(batch)
                rows, size = rows + batch.num_rows, size + batch.nbytes
                if rows > request.driver.rows or size > request.driver.bytes:
                    return None
    except _TooLarge:
        return None
    return pa.Table.from_batches(batches, None if batches else output_schema(snapshot, request.outputs))


def is_count(request: ScanRequest) -> bool:
    return request.outputs[0].computed == COUNT


def _scan(scope: Scope, request: ScanRequest, max_hits: int | None) -> Iterator[pa.RecordBatch]:
    limit = request.limit if request.HasField("limit") else None
    if limit == 0:
        return
    reader, sorted_already = OutputReader(), False
    if request.HasField("nearest"):
        fusion = fuse(scope, request)
        scope, reader = scope.only(fusion.ids), OutputReader(fusion)
    elif not request.HasField("restriction"):
        scope = scope.where(request.filter)
    elif (
        limit and request.order and request.order[0].descending and request.order[0].value.score == request.restriction
    ):
        sorted_already = len(request.order) == 1 or _is_table_order(request.order[1])
        scope = scope.only(_best_rows(scope, request, reader, cut_ties=sorted_already and not request.keep_ties))
    else:
        hits = search(
            scope, request.restriction, None if limit or is_count(request) or max_hits is None else max_hits + 1
        )
        if not hits.complete:
            raise _TooLarge
        reader.remember(request.restriction, hits)
        scope = scope.only(hits.ids).where(request.filter)

    if is_count(request):
        yield pa.record_batch([pa.array([scope.count()], pa.int64())], names=[request.outputs[0].name])
        return
    if limit and request.order:
        if not sorted_already:
            keys = reader.read(scope, [key.value for key in request.order])
            chosen = first_rows(keys, request.order, limit, keep_ties=request.keep_ties)
            scope = Scope(scope.snapshot, scope.partition, chosen)
        limit = None
    for _, batch in reader.read(scope, request.outputs, limit):
        yield batch


def _is_table_order(key: SortKey) -> bool:
    return key.value.HasField("computed") and key.value.computed == POSITION and not key.descending


def _best_rows(scope: Scope, request: ScanRequest, reader: OutputReader, *, cut_ties: bool) -> RowIds:
    hits = top_hits(scope, request.restriction, request.limit, request.filter)
    reader.remember(request.restriction, hits)
    return hits.ids[best_first(scope, hits)[: request.limit]] if cut_ties else hits.ids
