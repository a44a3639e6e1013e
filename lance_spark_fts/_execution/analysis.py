"""Tokenizes text exactly as an index does."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import lance

from lance_spark_fts._model.tokenizer import TokenizerConfig

_NOT_FOR_TOKENIZE = ("lance_tokenizer", "with_position", "block_size")
_KEEP_ALL = {"remove_stop_words": False, "custom_stop_words": None, "max_token_length": None}
_AS_WRITTEN = _KEEP_ALL | {"lower_case": False, "stem": False, "ascii_folding": False}


@dataclass(frozen=True)
class Word:
    """A token beside the characters that it was made from."""

    written: str
    term: str
    position: int
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.written)


class Analyzer:
    def __init__(self, config: TokenizerConfig) -> None:
        self.config = config
        self._options = {key: value for key, value in config.params().items() if key not in _NOT_FOR_TOKENIZE}

    def tokens(self, text: str, **overrides: Any) -> list[lance.FtsToken]:
        return lance.tokenize(text, **self._options | overrides)

    def terms(self, text: str, **overrides: Any) -> list[str]:
        return [token.text for token in self.tokens(text, **overrides)]

    def written_words(self, text: str, **overrides: Any) -> list[str]:
        return self.terms(text, **_AS_WRITTEN | overrides)

    def words(self, text: str, wanted: Callable[[str], bool] | None = None, **overrides: Any) -> list[Word]:
        """The tokens that the index keeps, or those of them whose terms are wanted, with their places."""
        analyzed = self.tokens(text, **_KEEP_ALL | overrides)
        chosen = [place for place, token in enumerate(analyzed) if wanted is None or wanted(token.text)]
        if chosen and (self.config.remove_stop_words or self.config.max_token_length is not None):
            kept = set(self.terms(text, **overrides))
            chosen = [place for place in chosen if analyzed[place].text in kept]
        if not chosen:
            return []
        written = self.tokens(text, **_AS_WRITTEN | overrides)
        assert len(written) == len(analyzed)
        starts = list(_starts(text, written[: chosen[-1] + 1]))
        return [Word(written[at].text, analyzed[at].text, analyzed[at].position, starts[at]) for at in chosen]


def _starts(text: str, written: Iterable[lance.FtsToken]) -> Iterator[int]:
    """Lance gives no offsets, so we look for each token in turn."""
    start, end, last_position = 0, 0, -1
    for token in written:
        word, position = token.text, token.position
        # A whole identifier and its first sub-word share a position, and a start.
        start = text.find(word, start if position == last_position else end)
        end, last_position = start + len(word), position
        yield start


@lru_cache(maxsize=64)
def analyzer(config: TokenizerConfig) -> Analyzer:
    return Analyzer(config)


def indexed_text(value: str | list[str | None], json_path: str = "") -> str:
    """The text that Lance indexes for a stored value: a list is one text, and so are the strings at a JSON path."""
    if isinstance(value, list):
        return " ".join(part for part in value if part is not None)
    return " ".join(_strings_at(json.loads(value), "", json_path)) if json_path else value


def _strings_at(value: Any, path: str, wanted: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _strings_at(inner, f"{path}.{key}" if path else key, wanted)
    elif isinstance(value, list):
        for inner in value:
            yield from _strings_at(inner, path, wanted)
    elif isinstance(value, str) and path == wanted:
        yield value
