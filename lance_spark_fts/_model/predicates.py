"""A filter's conditions, as front ends hand them to the planner. They have SQL's three-valued meaning."""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from lance_spark_fts._model.columns import Path
from lance_spark_fts._model.scan_pb2 import Matched

# A datetime with a zone is a TIMESTAMP, and one without is a TIMESTAMP_NTZ.
Value = bool | int | float | Decimal | str | date | datetime | None

# The operator that gives the same answer with its operands swapped.
MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True)
class Comparison:
    column: Path
    operator: str
    value: Value


@dataclass(frozen=True)
class In:
    column: Path
    values: tuple[Value, ...]


@dataclass(frozen=True)
class IsNull:
    column: Path


@dataclass(frozen=True)
class HasText:
    column: Path
    function: Literal["starts_with", "ends_with", "contains"]
    text: str


@dataclass(frozen=True)
class Matches:
    search: Matched


@dataclass(frozen=True)
class Not:
    operand: "Predicate"


@dataclass(frozen=True)
class And:
    operands: tuple["Predicate", ...]


@dataclass(frozen=True)
class Or:
    operands: tuple["Predicate", ...]


@dataclass(frozen=True)
class Opaque:
    """A condition that only Spark can evaluate."""


Predicate = Comparison | In | IsNull | HasText | Matches | Not | And | Or | Opaque

# Front ends leave conditions that nest deeper as Opaque, since protobuf bounds the depth of a message.
MAX_DEPTH = 12
