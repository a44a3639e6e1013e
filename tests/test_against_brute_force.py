import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lance_spark_fts as fts
from lance_spark_fts._execution import searcher
from tests.support import engine
from tests.support.brute_force import Corpus, Match, Phrase
from tests.support.strategies import any_condition, history, play, pushed_condition
from tests.support.tables import WORDS, random_rows, write_docs


def assert_agree(actual, expected, deleted):
    """Deleted rows stay in Lance's statistics, so after a delete only the rows can be compared."""
    assert sorted(actual) == sorted(expected)
    assert deleted or actual == pytest.approx(expected, rel=1e-4)


@settings(max_examples=80)
@given(history, st.lists(pushed_condition, min_size=4, max_size=4), st.integers(1, 6))
def test_the_scan(tmp_path_factory, history, conditions, limit):
    uri = str(tmp_path_factory.mktemp("scan"))
    rows, deleted = play(uri, history)
    for condition in conditions:
        sql = condition.sql()
        everything = engine.scores(uri, sql)
        assert_agree(everything, Corpus(rows).select(condition), deleted)
        assert engine.scores(uri, sql, execution="tasks") == everything

        best = engine.scores(uri, sql, limit)
        assert list(engine.scores(uri, sql, limit, "tasks").items()) == list(best.items())
        assert list(engine.scores(uri, sql, limit + 3).items())[:limit] == list(best.items())
        assert list(best.items()) == list(everything.items())[:limit]


def test_the_best_rows_of_fuzzy_terms_with_thousands_of_hits(uri):
    """The reference is the search without a limit, which is one query of Lance's. Brute force would take minutes."""
    write_docs(uri, random_rows(6_000, seed=2), rows_per_file=1_000)
    for text in "fox", "cat red", "the big car hello", "rex absent":
        search = Match("body", text, fuzziness=1)
        everything = engine.scores(uri, search.sql())
        assert len(everything) > 1_000
        for limit, execution in (1, "driver"), (10, "tasks"), (40, "driver"):
            assert list(engine.scores(uri, search.sql(), limit, execution).items()) == list(everything.items())[:limit]


@pytest.mark.parametrize("unindexed", [0, 30])
def test_sloppy_phrases_whose_candidates_are_narrowed_by_pairs(uri, monkeypatch, unindexed):
    monkeypatch.setattr(searcher, "_FEW_TEXTS", 0)
    rng = random.Random(3)
    rows = [{"id": id_, "body": " ".join(rng.choices(WORDS[:4], k=rng.randint(3, 9)))} for id_ in range(80)]
    write_docs(uri, rows, unindexed=unindexed)
    for _ in range(25):
        phrase = Phrase("body", " ".join(rng.choices(WORDS[:4], k=rng.randint(3, 4))), rng.randint(1, 3))
        assert engine.ids(uri, phrase.sql()) == [row["id"] for row in rows if phrase.test(row)], phrase


@settings(max_examples=8)
@given(history, st.lists(any_condition.filter(lambda each: "lance_" in each.sql()), min_size=3, max_size=3))
def test_any_condition_in_spark(spark, execution, tmp_path_factory, history, conditions):
    uri = str(tmp_path_factory.mktemp("spark"))
    rows, deleted = play(uri, history)
    fts.table(spark, uri).to_df().createOrReplaceTempView("generated")
    for condition in conditions:
        found = spark.sql(f"SELECT id, lance_score() FROM generated WHERE {condition.sql()}").collect()
        assert len(found) == len(dict(found))
        assert_agree(dict(found), Corpus(rows).select(condition), deleted)
