"""Indexes that older releases of pylance really wrote. Each is installed into a temporary folder."""

import os
import subprocess
import sys

import lance
import pyarrow as pa
import pytest

from lance_spark_fts._maintenance.cluster import ThisProcess
from lance_spark_fts._maintenance.indexing import NewIndex, create_index, refresh_index
from lance_spark_fts._maintenance.optimizing import optimize
from lance_spark_fts._model.errors import Refusal
from lance_spark_fts._model.tables import locate
from tests.support import engine

pytestmark = pytest.mark.slow

WRITE = """
import sys, lance, pyarrow as pa
assert lance.__version__ == sys.argv[2]
rows = pa.table({"id": [0, 1, 2], "body": ["not good", "good runs", "the end"]})
for name, removed in ("kept", False), ("removed", True):
    dataset = lance.write_dataset(rows, f"{sys.argv[1]}/{name}")
    dataset.create_scalar_index("body", "INVERTED", with_position=True, remove_stop_words=removed)
"""


@pytest.fixture(scope="module", params=["0.38.3", "7.1.0", "13.0.0"])
def old(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    install = [sys.executable, "-m", "pip", "install", "-q", "--target", folder / "lib", f"pylance=={request.param}"]
    subprocess.run(install, check=True)
    subprocess.run(
        [sys.executable, "-c", WRITE, folder, request.param],
        env=os.environ | {"PYTHONPATH": str(folder / "lib")},
        check=True,
    )
    return folder


def test_an_old_index_is_searched_refreshed_and_merged(old):
    uri = str(old / "kept")
    assert engine.ids(uri, "lance_phrase(body, 'not good')") == [0]
    lance.write_dataset(pa.table({"id": [3], "body": ["not good running"]}), uri, mode="append")
    refresh_index(ThisProcess(), locate(uri), "body_idx")
    first, second = engine.snapshot(uri).indexes[0].segments
    assert first.config == second.config
    assert (first.config.lance_tokenizer, first.config.stem, first.config.preserve_original) == ("text", True, False)
    optimize(ThisProcess(), locate(uri), None)
    assert engine.ids(uri, "lance_phrase(body, 'good run')") == [1, 3]


def test_words_that_an_old_stop_list_dropped_are_refused_until_a_rebuild(old):
    uri = str(old / "removed")
    assert lance.dataset(uri).to_table(full_text_query=lance.query.PhraseQuery("not good", "body")).num_rows == 0
    lance.write_dataset(pa.table({"id": [3], "body": ["not bad"]}), uri, mode="append")
    refresh_index(ThisProcess(), locate(uri), "body_idx")
    assert engine.ids(uri, "lance_match(body, 'good')") == [0, 1]
    with pytest.raises(Refusal, match=r"older Lance.*'not'.*Rebuild"):
        engine.ids(uri, "lance_phrase(body, 'not good')")
    create_index(ThisProcess(), locate(uri), NewIndex("body", None, None, True, {"remove_stop_words": True}))
    assert engine.ids(uri, "lance_phrase(body, 'not good')") == [0]
