import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lance_spark_fts._model.errors import Refusal
from lance_spark_fts._model.options import format_options, parse_options
from lance_spark_fts._model.searches import MatchSearch, MultiMatchSearch, read_search
from lance_spark_fts._model.settings import Settings
from lance_spark_fts._model.tables import locate


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {}),
        (" , ,, ", {}),
        (" A = b c ,\tC=d,", {"a": "b c", "c": "d"}),
        ("a=1,a=2", {"a": "2"}),
        ('pre=" <b, i> " , post=""', {"pre": " <b, i> ", "post": ""}),
        ('pre=<b class="x">', {"pre": '<b class="x">'}),
        ('pre="<b class=""x"">"', {"pre": '<b class="x">'}),
    ],
)
def test_parsing(text, expected):
    assert parse_options(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fuzzyness=1", "no option 'fuzzyness'. Did you mean fuzziness"),
        ("operator=XOR", "operator .* must be OR or AND, not 'XOR'"),
        ("fuzziness=4", "fuzziness .* must be auto or 0 or 1 or 2 or 3"),
        ("max_expansions=0", "max_expansions .* from 1"),
        ("prefix_length=-1", "prefix_length .* from 0"),
        ("boost=nan", "boost .* a number"),
        ("boost=inf", "boost .* a number"),
        ("boost=-1", "boost .* a number"),
        ("fuzziness=1;operator=AND", "fuzziness .* not '1;operator=AND'"),
        ("operator", "'operator'. Write it as key=value"),
        ("=1", "key=value"),
        ('path="a', "double quotes"),
        ("boost=1," * 2_000, "longer than 10,000"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_option(text, message):
    with pytest.raises(Refusal, match=message):
        read_search("lance_match", parse_options(text))


def test_words_ignore_case():
    assert read_search("lance_match", parse_options("OPERATOR=and,Fuzziness=AUTO")) == MatchSearch("AND", "auto")
    assert read_search("lance_multi_match", parse_options("boosts=3 : 1.5")) == MultiMatchSearch(boosts=(3, 1.5))


@settings(max_examples=1_000)
@given(
    st.lists(
        st.sampled_from([*'=," :', "boost", "operator", "path", "AND", "1", "1e999", "²"]) | st.text(max_size=2)
    ).map("".join)
)
def test_any_text_is_read_or_refused(text):
    try:
        search = read_search("lance_match", parse_options(text))
    except Refusal as refusal:
        assert str(refusal).endswith((".", "?"))
    else:
        assert search.operator in ("OR", "AND") and 0 <= search.boost < float("inf")


@given(st.dictionaries(st.sampled_from(["pre", "post", "path"]), st.text()))
def test_any_value_survives_being_written_as_an_option(options):
    assert parse_options(format_options(options)) == options


def test_settings():
    conf = {
        "spark.lance_fts.execution": " Tasks",
        "spark.lance_fts.driver.max_bytes": "2 MB",
        "spark.lance_fts.storage.Secret": "s3",
    }
    read = Settings.read(conf, 4)
    assert (read.execution, read.driver_max_bytes, read.storage_options) == ("tasks", 2 * 1024**2, {"secret": "s3"})
    assert "s3" not in repr(read)
    with pytest.raises(Refusal, match="Did you mean execution"):
        Settings.read({"spark.lance_fts.exection": "tasks"}, 1)


@pytest.mark.parametrize(
    ("given_uri", "expected"),
    [
        ("s3a://b/t.lance/", "s3://b/t.lance"),
        ("S3://b/T", "s3://b/T"),
        ("file:/a/b%20c", "/a/b c"),
        ("/a/../b%20c/", "/b%20c"),
    ],
)
def test_uris(given_uri, expected):
    assert locate(given_uri).uri == expected


def test_a_uri_with_credentials_is_refused_without_repeating_them():
    with pytest.raises(Refusal, match="must not hold credentials") as caught:
        locate("s3://key:hunter2@bucket/t")
    assert "hunter2" not in str(caught.value)
