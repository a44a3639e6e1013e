"""Generated texts, searches and table histories."""

import lance
import pyarrow as pa
from hypothesis import strategies as st

from tests.support import brute_force as brute
from tests.support.tables import PLAIN, SCHEMA, index

word = st.sampled_from(["fox", "box", "dog", "red", "the", "hello", "hallo"])


def texts(least, most):
    return st.lists(word, min_size=least, max_size=most).map(" ".join)


operator = st.sampled_from(["OR", "AND"])
column = st.sampled_from(["body", "body", "title"])
search = st.one_of(
    st.builds(
        brute.Match, column, texts(0, 3), operator, st.sampled_from([0, 0, 1]), st.sampled_from([1.0, 1.0, 0.0, 2.5])
    ),
    st.builds(brute.Phrase, column, texts(1, 4), st.integers(0, 2)),
    st.builds(
        brute.MultiMatch,
        texts(1, 3),
        operator,
        st.sampled_from(["cross_fields", "best_fields"]),
        st.sampled_from([(1, 1), (3, 1)]),
    ),
)


def junctions(operands):
    return st.builds(brute.Junction, operator, st.lists(operands, min_size=2, max_size=3).map(tuple))


year = st.builds(brute.YearAfter, st.integers(2019, 2022))
any_condition = st.recursive(
    search | search | year, lambda inner: junctions(inner) | st.builds(brute.Not, inner), max_leaves=5
)
# The shapes that the scan answers alone.
pushed_condition = st.builds(
    lambda first, rest: brute.Junction("AND", (first, *rest)),
    st.recursive(search, junctions, max_leaves=4),
    st.lists(year | st.builds(brute.Not, search), max_size=2),
)

row = st.fixed_dictionaries(
    {"title": st.none() | texts(0, 2), "body": st.none() | texts(0, 8), "year": st.none() | st.integers(2019, 2023)}
)
change = st.one_of(
    st.tuples(st.just("append"), st.lists(row, min_size=1, max_size=12)),
    st.tuples(st.sampled_from(["delete", "update"]), st.integers(2, 5)),
    st.tuples(st.sampled_from(["compact", "refresh"]), st.none()),
)
history = st.tuples(st.lists(row, min_size=8, max_size=40), st.booleans(), st.lists(change, max_size=4))


def play(uri, history):
    """Makes the table with plain pylance. Returns its rows in order, and whether any was ever deleted."""
    first, stable_row_ids, changes = history
    rows, deleted = [each | {"id": id_} for id_, each in enumerate(first)], False
    table = pa.Table.from_pylist(rows, SCHEMA)
    dataset = lance.write_dataset(table, uri, max_rows_per_file=7, enable_stable_row_ids=stable_row_ids)
    for name in "title", "body":
        index(dataset, name, 2, **PLAIN)
    for step, (kind, argument) in enumerate(changes, 1):
        if kind == "append":
            new = [each | {"id": 100 * step + place} for place, each in enumerate(argument)]
            dataset.insert(pa.Table.from_pylist(new, SCHEMA))
            rows += new
        elif kind == "delete":
            dataset.delete(f"id % {argument} = 1")
            rows, deleted = [each for each in rows if each["id"] % argument != 1], True
        elif kind == "update":
            dataset.update({"body": "'red fox'"}, f"id % {argument} = 0")
            rows, deleted = [each | {"body": "red fox"} if each["id"] % argument == 0 else each for each in rows], True
        elif kind == "compact":
            dataset.optimize.compact_files()
        else:
            dataset.optimize.optimize_indices()
        dataset = lance.dataset(uri)
    places = {id_: place for place, id_ in enumerate(dataset.to_table(["id"])["id"].to_pylist())}
    return sorted(rows, key=lambda each: places[each["id"]]), deleted
