"""Brings a table to few segments and few fragments."""

from dataclasses import dataclass

from lance.optimize import Compaction, CompactionOptions, CompactionTask, RewriteResult

from lance_spark_fts._execution.corrections import may_lack
from lance_spark_fts._execution.indexes import Segment, TextIndex
from lance_spark_fts._execution.snapshots import open_snapshot
from lance_spark_fts._maintenance.cluster import Cluster
from lance_spark_fts._maintenance.commits import changing, open_for_change, require_live, retrying
from lance_spark_fts._maintenance.indexing import index_named, plan_and_build, refresh_index, require_extensible
from lance_spark_fts._maintenance.segments import Build
from lance_spark_fts._model.scan_pb2 import Table
from lance_spark_fts._model.settings import Settings


@dataclass(frozen=True)
class Compacted:
    fragments_removed: int = 0
    fragments_added: int = 0
    files_removed: int = 0
    files_added: int = 0


def optimize(cluster: Cluster, table: Table, target_rows_per_fragment: int | None) -> Compacted:
    require_live(table)
    # Lance compacts together only fragments that the same segments cover, so the indexes come first.
    for name in cluster.call(index_names, table):
        refresh_index(cluster, table, name)
        plan_and_build(cluster, _plan_merges, table, name)

    def compact() -> Compacted:
        pinned, tasks = cluster.call(_plan_compaction, table, target_rows_per_fragment)
        rewrites = cluster.map(f"Compact {table.uri}", _compact, tasks, pinned)
        return cluster.call(_commit_compaction, pinned, rewrites) if rewrites else Compacted()

    return retrying(compact)


def index_names(table: Table) -> list[str]:
    return [index.name for index in open_snapshot(table).indexes]


def mergeable(index: TextIndex, settings: Settings) -> list[list[Segment]]:
    """Runs of segments that together are still small enough for one task."""
    runs: list[list[Segment]] = [[]]
    for segment in sorted((s for s in index.segments if s.fragment_ids), key=lambda s: min(s.fragment_ids)):
        if sum(each.size_bytes for each in [*runs[-1], segment]) > settings.partition_bytes:
            runs.append([])
        runs[-1].append(segment)
    return [run for run in runs if len(run) > 1]


def _plan_merges(table: Table, name: str, settings: Settings) -> Build:
    snapshot = open_snapshot(table)
    index = index_named(snapshot, name)
    require_extensible(index)
    if may_lack(index, ["not"]):
        # After a merge, an old segment could no longer be told from a new one.
        snapshot.require_current_stop_words(index)
    runs = mergeable(index, settings)
    # Lance cannot merge segments of different formats, so those are built anew.
    merges = [run for run in runs if len({segment.format_version for segment in run}) == 1]
    groups = [sorted(id_ for segment in run for id_ in segment.fragment_ids) for run in runs if run not in merges]
    return Build(snapshot.table, index.name, index.column, index.config, groups, merges)


def _plan_compaction(table: Table, target_rows: int | None) -> tuple[Table, list[CompactionTask]]:
    pinned = open_snapshot(table).table
    options: CompactionOptions = {} if target_rows is None else {"target_rows_per_fragment": target_rows}
    with changing(table, "compact"):
        return pinned, Compaction.plan(open_for_change(pinned), options).tasks


def _compact(task: CompactionTask, table: Table) -> RewriteResult:
    with changing(table, "compact"):
        return task.execute(open_for_change(table))


def _commit_compaction(table: Table, rewrites: list[RewriteResult]) -> Compacted:
    with changing(table, "compact"):
        done = Compaction.commit(open_for_change(table), rewrites)
    return Compacted(done.fragments_removed, done.fragments_added, done.files_removed, done.files_added)
