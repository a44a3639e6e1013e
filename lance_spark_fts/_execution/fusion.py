"""Reciprocal rank fusion of a text search and a vector search."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lance_spark_fts._execution.corrections import SEARCH_OPTIONS
from lance_spark_fts._execution.hits import NO_ROWS, Hits, RowIds, Scores, union
from lance_spark_fts._execution.ranking import ranked
from lance_spark_fts._execution.scope import Scope
from lance_spark_fts._model.columns import display, parse_path, resolve
from lance_spark_fts._model.errors import Refusal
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
    _, data_type = resolve(parse_path(nearest.column), scope.snapshot.schema)
    ids, distances = (_ask_lance if pa.types.is_fixed_size_list(data_type) else _compare_all)(scope, nearest)
    return ids[np.lexsort((scope.positions(ids), distances))][: nearest.candidates]


def _compare_all(scope: Scope, nearest: Nearest) -> tuple[RowIds, Scores]:
    """Lance searches only fixed-size lists, and Spark's arrays are not."""
    target = np.array(nearest.vector, np.float32)
    ids, distances = NO_ROWS, np.empty(0, np.float32)
    for new_ids, batch in scope.where(f"{nearest.column} IS NOT NULL").read({"vector": nearest.column}):
        if (batch["vector"].value_lengths().to_numpy() != len(target)).any():
            raise Refusal(f"Not every vector in {display(nearest.column)} has {len(target)} numbers. Use one model.")
        vectors = batch["vector"].flatten().to_numpy(zero_copy_only=False).astype(np.float32).reshape(-1, len(target))
        ids, distances = np.append(ids, new_ids), np.append(distances, _distances(vectors, target, nearest.metric))
        kept = np.argsort(distances, kind="stable")[: nearest.candidates]
        kept = kept[~np.isnan(distances[kept])]
        ids, distances = ids[kept], distances[kept]
    return ids, distances


def _distances(vectors: Scores, target: Scores, metric: str) -> Any:
    if metric == "dot":
        return 1 - vectors @ target
    if metric == "cosine":
        with np.errstate(invalid="ignore"):
            return 1 - vectors @ target / (np.linalg.norm(vectors, axis=1) * np.linalg.norm(target))
    return np.square(vectors - target).sum(axis=1)


def _ask_lance(scope: Scope, nearest: Nearest) -> tuple[RowIds, Scores]:
    target = {"column": nearest.column, "q": list(nearest.vector), "k": nearest.candidates}
    options = SEARCH_OPTIONS | scope.scanner_options
    scanner = scope.snapshot.dataset.scanner(
        ["_distance"], nearest=target | {"metric": nearest.metric or None}, **options
    )
    found = scanner.to_table()
    return found["_rowid"].to_numpy(), found["_distance"].to_numpy()
