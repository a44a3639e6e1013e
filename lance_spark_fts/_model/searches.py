"""Searches as users state them, not yet checked against any index."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from lance_spark_fts._model import limits
from lance_spark_fts._model.errors import Refusal
from lance_spark_fts._model.options import Reader, one_of, read_options, weight, whole_number


@dataclass(frozen=True)
class MatchSearch:
    operator: str = "OR"
    fuzziness: int | Literal["auto"] = 0
    prefix_length: int = 0
    max_expansions: int = 50
    boost: float = 1.0
    path: str = ""


@dataclass(frozen=True)
class PhraseSearch:
    slop: int = 0
    path: str = ""


@dataclass(frozen=True)
class MultiMatchSearch:
    operator: str = "OR"
    type: str = "cross_fields"
    boosts: tuple[float, ...] = ()


@dataclass(frozen=True)
class QueryStringSearch:
    pass


# How a text is searched for. The text and the columns are kept apart, because a search join has a text for each row.
Search = MatchSearch | PhraseSearch | MultiMatchSearch | QueryStringSearch


@dataclass(frozen=True)
class HighlightStyle:
    pre: str = "<mark>"
    post: str = "</mark>"
    escape: str = "html"
    max_chars: int | None = None


def _fuzziness(text: str) -> int | str:
    value = one_of(["auto", *map(str, range(limits.FUZZINESS + 1))])(text)
    return "auto" if value == "auto" else int(value)


def _json_path(text: str) -> str:
    # Lance's JSON queries are `path,type,text;...`, with no way to escape.
    if not text or "," in text or ";" in text:
        raise ValueError("a field such as a.b, without commas or semicolons")
    return text


def _weights(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(weight, text.split(":")))
    except ValueError as each:
        raise ValueError(f"one weight a column, such as 3:1, each {each}") from None


_OPERATOR = one_of(["OR", "AND"])
MATCH_OPTIONS: dict[str, Reader] = {
    "operator": _OPERATOR,
    "fuzziness": _fuzziness,
    "prefix_length": whole_number(0),
    "max_expansions": whole_number(1, limits.MAX_EXPANSIONS),
    "boost": weight,
    "path": _json_path,
}
_FUNCTIONS: dict[str, tuple[type[Search], dict[str, Reader]]] = {
    "lance_match": (MatchSearch, MATCH_OPTIONS),
    "lance_phrase": (PhraseSearch, {"slop": whole_number(0, limits.SLOP), "path": _json_path}),
    "lance_multi_match": (
        MultiMatchSearch,
        {"operator": _OPERATOR, "type": one_of(["cross_fields", "best_fields"]), "boosts": _weights},
    ),
    "lance_query": (QueryStringSearch, {}),
}


def read_search(function: str, options: Mapping[str, str]) -> Search:
    search_type, readers = _FUNCTIONS[function]
    return search_type(**read_options(function, options, readers))


def search_function(kind: str, columns: int) -> str:
    """The SQL function that stands for a `kind` of the table API."""
    function = f"lance_{kind.strip().lower()}"
    if function not in ("lance_match", "lance_phrase", "lance_query"):
        raise Refusal(f"kind must be match, phrase or query, not {kind!r}.")
    if columns == 0:
        raise Refusal("There is no column to search. Name at least one.")
    if columns > 1 and function != "lance_match":
        raise Refusal(f"kind={kind!r} searches one column, not {columns}. Use kind='query' with field:term for more.")
    return "lance_multi_match" if columns > 1 else function


def read_highlight_style(options: Mapping[str, str]) -> HighlightStyle:
    readers = {"pre": str, "post": str, "escape": one_of(["html", "none"]), "max_chars": whole_number(1)}
    return HighlightStyle(**read_options("lance_highlight", options, readers))
