"""Runs SQL for `lance-spark-fts sql`."""

import re

from pyspark.sql import SparkSession

from lance_spark_fts._cli import terminal

_PIECE = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|(?P<comment>--[^\n]*|/\*.*?\*/)|(?P<end>;)""", re.S)
_SHOWN_ROWS = 100


def statements(script: str) -> list[str]:
    ends = [piece.start() for piece in _PIECE.finditer(script) if piece["end"]]
    parts = [script[start + 1 : stop] for start, stop in zip([-1, *ends], [*ends, len(script)], strict=True)]
    return [part for part in parts if _PIECE.sub(lambda piece: "" if piece["comment"] else piece[0], part).strip()]


def run_script(spark: SparkSession, script: str, *, as_json: bool) -> None:
    for statement in statements(script):
        result = spark.sql(statement)
        if not result.columns:
            continue
        if as_json:
            terminal.print_json_lines(row.asDict(recursive=True) for row in result.toLocalIterator())
            continue
        rows = result.take(_SHOWN_ROWS + 1)
        terminal.print_table(result.columns, rows[:_SHOWN_ROWS])
        if len(rows) > _SHOWN_ROWS:
            terminal.err.print(f"Only the first {_SHOWN_ROWS} rows are shown. --json prints all of them.")
