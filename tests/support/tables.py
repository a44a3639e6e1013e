"""Tables made with plain pylance."""

import random

import lance
import pyarrow as pa
import pytest
from lance.indices import IndexConfig

PLAIN = {"with_position": True, "stem": False, "remove_stop_words": False, "max_token_length": None}
SCHEMA = pa.schema([("id", pa.int64()), ("title", pa.string()), ("body", pa.string()), ("year", pa.int32())])
WORDS = ["fox", "box", "dog", "cat", "red", "big", "car", "the", "quick", "hello", "hallo", "world"]


def needs_pyarrow(major, what):
    return pytest.mark.skipif(int(pa.__version__.split(".")[0]) < major, reason=f"{what} needs pyarrow {major}")


def random_rows(count, seed=1):
    rng = random.Random(seed)

    def text(most):
        return None if rng.random() < 0.08 else " ".join(rng.choices(WORDS, range(4, 16), k=rng.randint(1, most)))

    years = [None, *range(2018, 2024)]
    return [{"id": i, "title": text(2), "body": text(7), "year": rng.choice(years)} for i in range(count)]


def index(dataset, column, segments=1, name=None, **options):
    name, ids = name or f"{column}_idx", [fragment.fragment_id for fragment in dataset.get_fragments()]
    size = max(1, -(-len(ids) // segments))
    config = IndexConfig("inverted", options)
    built = [
        dataset.create_index_uncommitted(
            column, config, name, replace=True, fragment_ids=ids[start : start + size], document_granularity="row"
        )
        for start in range(0, max(1, len(ids)), size)
    ]
    dataset.commit_existing_index_segments(name, column, built)


def write_docs(uri, rows, rows_per_file=10, segments=2, unindexed=0, **options):
    """`title` and `body` are indexed, but for the last `unindexed` rows."""
    table = pa.Table.from_pylist(rows, SCHEMA)
    dataset = lance.write_dataset(
        table.slice(0, len(rows) - unindexed), uri, max_rows_per_file=rows_per_file, **options
    )
    for column in "title", "body":
        index(dataset, column, segments, **PLAIN)
    if unindexed:
        lance.write_dataset(table.slice(len(rows) - unindexed), uri, mode="append")
    return str(uri)


def write_texts(uri, texts, **options):
    """A table of `id` and `body`. Options not given are pylance's defaults, and positions."""
    dataset = lance.write_dataset(pa.table({"id": pa.array(range(len(texts)), pa.int64()), "body": texts}), uri)
    index(dataset, "body", **{"with_position": True} | options)
    return str(uri)
