"""Prints rows. A table's text is not trusted: none of its control characters reaches the terminal."""

import html
import json
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

# C0, DEL, C1, and the characters that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CELL_CHARACTERS = 400

out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True, soft_wrap=True)


def printable(value: object) -> str:
    return _CONTROL.sub("\ufffd", " ".join(str(value).split()))


def wants_json(asked: bool | None) -> bool:
    return not sys.stdout.isatty() if asked is None else asked


def print_json_lines(rows: Iterable[Mapping[str, Any]]) -> None:
    for row in rows:
        # By way of a second pass, because NaN is not JSON.
        print(json.dumps(json.loads(json.dumps(row, default=str), parse_constant=str)))


def print_table(names: Sequence[str], rows: Iterable[Sequence[Any]], highlighted: Collection[str] = ()) -> None:
    """The `highlighted` columns hold HTML from lance_highlight."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in names:
        table.add_column(printable(name), overflow="fold")
    for row in rows:
        table.add_row(
            *(_marked(v) if name in highlighted and v else _cell(v) for name, v in zip(names, row, strict=True))
        )
    out.print(table)


def _cell(value: object) -> Text:
    if value is None:
        return Text("NULL", "dim")
    text = printable(f"{value:.4g}" if isinstance(value, float) and abs(value) < 1_000 else value)
    return Text(text if len(text) <= _CELL_CHARACTERS else text[:_CELL_CHARACTERS] + "…")


def _marked(markup: str) -> Text:
    text = Text()
    for place, part in enumerate(re.split("</?mark>", printable(markup))):
        word = html.unescape(part)
        # Without colours, brackets show the marks.
        text.append(f"[{word}]" if place % 2 and not out.is_terminal else word, "bold yellow" if place % 2 else None)
    return text
