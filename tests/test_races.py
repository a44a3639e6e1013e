"""Another writer commits between our tasks and our commit."""

import lance
import pyarrow as pa
import pytest

from lance_spark_fts._maintenance import writing
from lance_spark_fts._maintenance.cluster import ThisProcess
from lance_spark_fts._maintenance.indexing import NewIndex, create_index, refresh_index
from lance_spark_fts._maintenance.optimizing import optimize
from lance_spark_fts._maintenance.writing import finish_write, plan_write, write_rows
from lance_spark_fts._model.errors import Refusal
from lance_spark_fts._model.tables import locate
from tests.support import engine


def rows(*ids, text="fox"):
    return pa.table({"id": pa.array(ids, pa.int64()), "body": [text] * len(ids)})


class Interrupted(ThisProcess):
    def __init__(self, rival, times=1, job=""):
        self.rival, self.times, self.job = rival, times, job

    def map(self, name, function, items, *arguments):
        results = super().map(name, function, items, *arguments)
        if items and self.times and name.startswith(self.job):
            self.times -= 1
            self.rival()
        return results


def start_write(uri, table, mode):
    write = plan_write(locate(uri), table.schema, mode, None)
    fragments = write_rows(table.to_batches(), write)
    return lambda: finish_write(ThisProcess(), write, fragments)


def stored_ids(uri):
    return sorted(lance.dataset(uri).to_table()["id"].to_pylist())


RIVALS = {
    "append": (lambda uri: lance.write_dataset(rows(9), uri, mode="append"), [0, 1, 2, 9]),
    "compact": (lambda uri: lance.dataset(uri).optimize.compact_files(), [0, 1, 2]),
    "delete": (lambda uri: lance.dataset(uri).delete("id = 1"), [0, 2]),
    "update": (lambda uri: lance.dataset(uri).update({"body": "'dog'"}, "id = 1"), [0, 2]),
    "overwrite": (lambda uri: lance.write_dataset(rows(7), uri, mode="overwrite"), [7]),
    "our overwrite": (lambda uri: start_write(uri, rows(7), "overwrite")(), [7]),
}


@pytest.mark.parametrize("rival", RIVALS)
def test_a_build_ends_in_a_right_index(uri, rival):
    change, expected = RIVALS[rival]
    lance.write_dataset(rows(0, 1, 2), uri, max_rows_per_file=1)
    create_index(Interrupted(lambda: change(uri)), locate(uri), NewIndex("body", None, 2, False, {}))
    assert engine.ids(uri, "lance_match(body, 'fox')") == expected
    refresh_index(ThisProcess(), locate(uri), "body_idx")
    assert engine.ids(uri, "lance_match(body, 'fox')") == expected
    assert not engine.snapshot(uri).indexes[0].unindexed


@pytest.mark.parametrize("job", ["Merge", "Compact"])
@pytest.mark.parametrize("rival", ["append", "delete", "update", "our overwrite"])
def test_an_optimize_loses_no_change(uri, rival, job):
    change, expected = RIVALS[rival]
    lance.write_dataset(rows(0, 1, 2), uri, max_rows_per_file=1)
    create_index(ThisProcess(), locate(uri), NewIndex("body", None, 3, False, {}))
    cluster = Interrupted(lambda: change(uri), job=job)
    optimize(cluster, locate(uri), None)
    assert (cluster.times, engine.ids(uri, "lance_match(body, 'fox')")) == (0, expected)


def test_a_build_that_keeps_losing_says_so(uri):
    lance.write_dataset(rows(0), uri)
    cluster = Interrupted(lambda: lance.write_dataset(rows(1), uri, mode="overwrite"), times=3)
    with pytest.raises(Refusal, match="Another writer changed the table"):
        create_index(cluster, locate(uri), NewIndex("body", None, None, False, {}))
    assert lance.dataset(uri).describe_indices() == []


def test_a_refresh_never_adds_to_an_index_that_was_replaced_meanwhile(uri):
    lance.write_dataset(rows(0, text="running"), uri)
    create_index(ThisProcess(), locate(uri), NewIndex("body", None, None, False, {}))
    lance.write_dataset(rows(1, text="running"), uri, mode="append")
    unstemmed = NewIndex("body", None, None, True, {"stem": False})
    refresh_index(Interrupted(lambda: create_index(ThisProcess(), locate(uri), unstemmed)), locate(uri), "body_idx")
    assert (engine.ids(uri, "lance_match(body, 'run')"), engine.ids(uri, "lance_match(body, 'running')")) == (
        [],
        [0, 1],
    )


@pytest.mark.parametrize("existing", [[], [0]])
def test_concurrent_appends_both_land(uri, existing):
    if existing:
        lance.write_dataset(rows(*existing), uri)
    commits = [start_write(uri, rows(id_), "append") for id_ in (1, 2)]
    for commit in commits:
        commit()
    assert stored_ids(uri) == [*existing, 1, 2]


def test_two_writers_that_both_saw_no_table_at_their_commit(uri, monkeypatch):
    first, second = (start_write(uri, rows(id_), "append") for id_ in (1, 2))
    apply = writing._apply

    def after_the_other(*arguments, **options):
        monkeypatch.setattr(writing, "_apply", apply)
        first()
        apply(*arguments, **options)

    monkeypatch.setattr(writing, "_apply", after_the_other)
    second()
    assert stored_ids(uri) == [1, 2]


def test_the_default_mode_does_not_overwrite_a_table_that_appeared(uri):
    commit = start_write(uri, rows(1), "error")
    lance.write_dataset(rows(2), uri)
    with pytest.raises(Refusal, match="already exists"):
        commit()
    assert stored_ids(uri) == [2]


def test_an_append_to_a_table_whose_schema_changed_is_refused(uri):
    lance.write_dataset(rows(0), uri)
    commit = start_write(uri, rows(1), "append")
    lance.write_dataset(pa.table({"body": ["x"], "id": [5]}), uri, mode="overwrite")
    with pytest.raises(Refusal, match="Another writer changed"):
        commit()
    assert stored_ids(uri) == [5]


def test_a_commit_that_runs_twice_adds_its_rows_once(uri):
    lance.write_dataset(rows(0), uri)
    commit = start_write(uri, rows(1), "append")
    commit()
    commit()
    assert stored_ids(uri) == [0, 1]


def test_an_overwrite_of_a_table_with_stable_row_ids(uri):
    lance.write_dataset(rows(0, 1), uri, enable_stable_row_ids=True)
    create_index(ThisProcess(), locate(uri), NewIndex("body", None, None, False, {}))
    start_write(uri, pa.concat_tables([rows(5, text="dog"), rows(6)]), "overwrite")()
    assert (engine.ids(uri, "lance_match(body, 'fox')"), lance.dataset(uri).has_stable_row_ids) == ([6], True)
