"""Reads the source of `lance-spark-fts index` through Spark, refusing what Spark would silently misread."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from lance_spark_fts._model.columns import quote
from lance_spark_fts._model.errors import Refusal, shorten

_FORMATS = {".parquet": "parquet", ".jsonl": "json", ".ndjson": "json", ".json": "json", ".csv": "csv", ".tsv": "csv"}
_SEPARATORS = {"tab": "\t", "\\t": "\t"}


class Source:
    """Checks local text files when it is made, before Spark starts."""

    def __init__(self, path: str, format: str | None, separator: str | None, encoding: str) -> None:
        files = _local_files(path)
        suffix = (files[0] if files else Path(path)).suffix.lower()
        self._format = _FORMATS.get(f".{format.strip().lower()}" if format else suffix)
        if self._format is None:
            raise Refusal(f"Cannot tell the format of {path}. Give --format parquet, jsonl or csv.")
        self._paths = [_without_globs(str(file)) for file in files] or [path]
        self._encoding = encoding
        self._separator = _SEPARATORS.get(separator, separator) if separator else "\t" if suffix == ".tsv" else ","
        if len(self._separator) != 1:
            raise Refusal(f"--separator must be one character or `tab`, not {separator!r}.")
        self._rows = None
        self._header: list[str] = []
        if files and self._format != "parquet":
            self._rows = sum(map(self._count_csv if self._format == "csv" else self._count_json, files))

    def read(self, spark: SparkSession) -> DataFrame:
        if self._format == "parquet":
            return spark.read.option("mergeSchema", True).parquet(*self._paths)
        frame = spark.read.json(self._paths, mode="FAILFAST") if self._format == "json" else self._read_csv(spark)
        if self._rows is not None and (rows := frame.count()) != self._rows:
            raise Refusal(
                f"The source has {self._rows:,} rows, but Spark reads {rows:,}. Look for stray quotes and lines."
            )
        return frame

    def _read_csv(self, spark: SparkSession) -> DataFrame:
        """Every column stays text, so leading zeros and long numbers survive."""
        reader = spark.read.options(
            header=True, multiLine=True, escape='"', sep=self._separator, encoding=self._encoding
        )
        reader = reader.option("ignoreLeadingWhiteSpace", not self._separator.isspace())
        if self._header:
            # We have checked the rows. Spark's own check would fail on a line of spaces.
            names = [name or f"_c{place}" for place, name in enumerate(self._header)]
            frame = reader.csv(self._paths, StructType([StructField(name, StringType()) for name in names]))
            frame = frame.drop(*(name for name, given in zip(names[1:], self._header[1:], strict=True) if not given))
        else:
            frame = reader.csv(self._paths, mode="FAILFAST", enforceSchema=False)
            frame = frame.toDF(*(name.strip() for name in frame.columns))
        return frame.filter(F.concat_ws("", *map(quote, frame.columns)).rlike(r"\S"))

    def _count_csv(self, file: Path) -> int:
        csv.field_size_limit(2**31 - 1)
        with self._text(file, self._encoding) as text:
            reader = csv.reader(
                text, delimiter=self._separator, strict=True, skipinitialspace=not self._separator.isspace()
            )
            filled = (row for row in reader if "".join(row).strip())
            try:
                header = next(filled, [])
                if not header:
                    raise Refusal(f"{file} is empty. It needs a header line and rows.")
                if len(header) == 1 and (other := next((mark for mark in ";\t|," if mark in header[0]), None)):
                    raise Refusal(
                        f"The header of {file} is one column, {shorten(header[0])!r}. Give --separator {other!r}."
                    )
                names = [name.strip() for name in header]
                if self._header not in ([], names):
                    raise Refusal(f"The header of {file} differs from that of the files before it. Load it separately.")
                self._header, rows = names, 0
                for row in filled:
                    rows += 1
                    if len(row) != len(header):
                        raise Refusal(
                            f"Line {reader.line_num} of {file} has {len(row)} fields, not {len(header)}. "
                            "Make the header the first line, and quote the fields that hold the separator."
                        )
                    # pandas leaves the first column, its index, without a name.
                    if any(value.strip() and not name for name, value in zip(names[1:], row[1:], strict=True)):
                        raise Refusal(
                            f"Line {reader.line_num} of {file} has a value in a column without a name. "
                            "Make the header the first line, with a name for each column."
                        )
            except csv.Error as error:
                raise Refusal(
                    f"Line {reader.line_num} of {file} is not valid CSV ({error}). Check its quotes."
                ) from None
        return rows

    def _count_json(self, file: Path) -> int:
        rows = 0
        with self._text(file, "utf-8") as text:
            for number, line in enumerate(text, 1):
                try:
                    is_object = not line.strip() or isinstance(json.loads(line), dict)
                except (ValueError, RecursionError):
                    is_object = False
                if not is_object:
                    raise Refusal(
                        f"Line {number} of {file} is not a JSON object. JSON Lines has one whole object a line."
                    )
                rows += bool(line.strip())
        return rows

    @contextmanager
    def _text(self, file: Path, encoding: str) -> Iterator[IO[str]]:
        try:
            with open(file, encoding="utf-8-sig" if encoding.lower() == "utf-8" else encoding, newline="") as text:
                yield text
        except (UnicodeError, LookupError) as error:
            raise Refusal(
                f"{file} is not {encoding} text ({error}). Save it as UTF-8, or for CSV give --encoding."
            ) from None


def _local_files(path: str) -> list[Path]:
    if "://" in path:
        return []
    place = Path(path).expanduser().absolute()
    files = sorted(place.glob("[!._]*")) if place.is_dir() else [place]
    if not files or not place.exists():
        raise Refusal(f"There is no file at {path}. Check the path.")
    if place.name.startswith((".", "_")) and place.is_file():
        raise Refusal(f"Spark skips files whose names start with {place.name[0]!r}. Rename {path}.")
    # Spark reads the columns of a partitioned folder from its paths.
    return files if all(file.is_file() for file in files) else []


def _without_globs(path: str) -> str:
    return "".join(f"\\{char}" if char in "{}[]*?\\" else char for char in path)
