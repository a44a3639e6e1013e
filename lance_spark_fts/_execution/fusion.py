"""Reciprocal rank fusion of a text search and a vector search."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lance_spark_fts._execution.corrections import SEARCH_OPTIONS
from lance_spark_fts._execution.hits import NO_ROWS, Hits, RowIds, union
from lance_spark_fts._execution.ranking import ranked
from lance_spark_fts._execution.scope import Scope
from lance_spark_fts._model.scan_pb2 import FUSED_SCORE, TEXT_RANK, VECTOR_RANK, Nearest, ScanRequest


@dataclass(frozen=True)
class Fusion:
    # The scores, and the two rankings with ranks in place of scores, by the output that shows them.
    values: dict[int, Hits]

    @property
    def ids(self) -> RowIds:
        return self.values[FUSED_SCORE].ids

    def column(self, output: int, ids: RowIds) -> pa.Array:
        values = self.values[output].scores_of(ids)
        return pa.array(values) if output == FUSED_SCORE else pa.array(values.astype(np.int32), mask=values == 0)


def fuse(scope: Scope, request: ScanRequest) -> Fusion:
    nearest = request.nearest
    by_text, _ = ranked(scope, request.restriction, nearest.candidates, request.filter)
    rankings = [by_text, _nearest_rows(scope.where(request.filter), nearest)]
    text, vector = (Hits.of(ids, np.arange(1, len(ids) + 1, dtype=np.float32)) for ids in rankings)
    shares = [Hits(each.ids, np.reciprocal(each.scores + np.float32(nearest.rank_constant))) for each in (text, vector)]
    return Fusion({FUSED_SCORE: union(shares, np.add), TEXT_RANK: text, VECTOR_RANK: vector})


def _nearest_rows(scope: Scope, nearest: Nearest) -> RowIds:
    if scope.is_empty:
        return NO_ROWS
    target = {"column": nearest.column, "q": list(nearest.vector), "k": nearest.candidates}
    options = SEARCH_OPTIONS | scope.scanner_options
    scanner = scope.snapshot.dataset.scanner(
        ["_distance"], nearest=target | {"metric": nearest.metric or None}, **options
    )
    found = scanner.to_table()
    ids: RowIds = found["_rowid"].to_numpy()
    return ids[np.lexsort((scope.positions(ids), found["_distance"].to_numpy()))]
