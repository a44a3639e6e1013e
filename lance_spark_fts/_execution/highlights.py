"""Marks the words that made each row match."""

import html
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from lance_spark_fts._execution.analysis import Word, analyzer
from lance_spark_fts._execution.corrections import phrase_occurrences
from lance_spark_fts._execution.hits import Mask, RowIds
from lance_spark_fts._execution.scope import Scope
from lance_spark_fts._execution.searcher import search
from lance_spark_fts._model.queries import columns_of, is_fuzzy, own_columns, own_terms
from lance_spark_fts._model.scan_pb2 import Highlight, Query

Span = tuple[int, int]

_ELLIPSIS = "…"


def highlight(scope: Scope, style: Highlight, ids: RowIds, texts: pa.Array) -> pa.Array:
    analysis = analyzer(scope.snapshot.index_on(style.column).config)
    causes = list(_causes(Scope(scope.snapshot).only(ids), style.column, style.query, np.ones(len(ids), bool)))
    tests = [_looks_for(leaf) for leaf, _ in causes]
    wanted = tests[0] if len(tests) == 1 else cache(lambda term: any(test(term) for test in tests))
    results: list[str | None] = []
    for row, text in enumerate(texts.to_pylist()):
        leaves = [(leaf, test) for (leaf, rows), test in zip(causes, tests, strict=True) if rows[row]]
        words = analysis.words(text, wanted) if leaves and text else []
        spans = _merge([(word.start, word.end) for leaf, test in leaves for word in _matched_words(leaf, test, words)])
        results.append(None if text is None else _render(text, spans, style))
    return pa.array(results, pa.string())


def _causes(scope: Scope, column: str, query: Query, rows: Mask) -> Iterator[tuple[Query, Mask]]:
    """The leaves on the column, each with the rows for which it and every clause around it hold."""
    if column not in columns_of(query):
        return
    assert scope.row_ids is not None
    # The words themselves show whether a phrase, or any one of some terms, is there.
    if query.must or query.must_not or query.match.all_terms:
        rows = rows & search(scope, query).contains(scope.row_ids)
    if own_columns(query):
        yield query, rows
    for clause in (*query.must, *query.should, *query.best):
        yield from _causes(scope, column, clause, rows)


def _matched_words(leaf: Query, looks_for: Callable[[str], bool], words: Sequence[Word]) -> list[Word]:
    if leaf.HasField("phrase"):
        occurrences = phrase_occurrences(leaf.phrase, [(word.term, word.position) for word in words])
        places = {
            (term, position)
            for positions in occurrences
            for slot, position in zip(leaf.phrase.slots, positions, strict=True)
            for term in slot.terms
        }
        return [word for word in words if (word.term, word.position) in places]
    return [word for word in words if looks_for(word.term)]


def _looks_for(leaf: Query) -> Callable[[str], bool]:
    if not is_fuzzy(leaf):
        return frozenset(own_terms(leaf)).__contains__
    from rapidfuzz.distance import Levenshtein  # Slow to import.

    exact, near = leaf.match.terms[0], leaf.match.variants
    prefix, distance = exact[: near.prefix_length], near.distance
    return lambda term: term.startswith(prefix) and Levenshtein.distance(term, exact) <= distance


def _merge(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _render(text: str, spans: list[Span], style: Highlight) -> str:
    first, last = _snippet(text, spans, style.max_chars) if style.HasField("max_chars") else (0, len(text))
    escape = html.escape if style.escape_html else str
    parts, done = [_ELLIPSIS if first else ""], first
    for start, end in spans:
        if first <= start and end <= last:
            parts += [escape(text[done:start]), style.pre, escape(text[start:end]), style.post]
            done = end
    return "".join([*parts, escape(text[done:last]), _ELLIPSIS if last < len(text) else ""])


def _snippet(text: str, spans: list[Span], length: int) -> Span:
    """The stretch with the most different marked words, and then the most marks, cut between words."""
    if len(text) <= length:
        return 0, len(text)
    marked, best, stop = (0, 0), (0, 0), 0
    for index, (start, _) in enumerate(spans):
        stop = max(stop, index + 1)
        while stop < len(spans) and spans[stop][1] - start <= length:
            stop += 1
        merit = len({text[a:b].lower() for a, b in spans[index:stop]}), stop - index
        if merit > best:
            marked, best = (start, spans[stop - 1][1]), merit
    spare = max(0, length - (marked[1] - marked[0]))
    first = min(marked[0], max(0, min(marked[0] - spare // 2, len(text) - length)))
    last = min(len(text), max(marked[1], first + length))
    if first and (space := text.find(" ", first - 1, marked[0])) >= 0:
        first = space + 1
    if last < len(text) and (space := text.rfind(" ", max(marked[1], first + 1), last + 1)) >= 0:
        last = space
    return first, last
