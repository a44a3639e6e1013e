"""Reads Catalyst's expressions as columns, constants and predicates."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any, Literal

from lance_spark_fts._frontends.catalyst.nodes import Node, operands, walk
from lance_spark_fts._model import predicates as p
from lance_spark_fts._model.columns import Path
from lance_spark_fts._model.scan_pb2 import Output, SortKey
from lance_spark_fts._planning.filters import has_text

_OPERATORS = {"EqualTo": "=", "LessThan": "<", "LessThanOrEqual": "<=", "GreaterThan": ">", "GreaterThanOrEqual": ">="}
_TEXT_TESTS: dict[str, Literal["starts_with", "ends_with", "contains"]] = {
    "StartsWith": "starts_with",
    "EndsWith": "ends_with",
    "Contains": "contains",
}


@dataclass(frozen=True)
class Column:
    """An attribute, or a field nested in one."""

    attribute: Node
    fields: Path = ()

    @property
    def name(self) -> str:
        return ".".join((self.attribute.name, *self.fields))


def as_column(node: Node) -> Column | None:
    fields: list[str] = []
    # Views wrap their columns in casts that change nothing.
    while node.kind in ("Alias", "GetStructField") or (node.kind == "Cast" and node.type == node.child.type):
        if node.kind == "GetStructField":
            fields.insert(0, node.name)
        node = node.child
    return Column(node, tuple(fields)) if node.kind == "AttributeReference" else None


def as_output(expression: Node, visible: Mapping[str, Output]) -> Output | None:
    column = as_column(expression)
    return visible.get(column.attribute.id) if column and not column.fields else None


def sort_key(key: Node, visible: Mapping[str, Output]) -> SortKey | None:
    value = as_output(key.child, visible)
    descending, nulls_first = key.text("direction") == "Descending", key.text("nullOrdering") == "NullsFirst"
    return None if value is None else SortKey(value=value, descending=descending, nulls_first=nulls_first)


def row_counts(operator: Node) -> list[Node]:
    """The aggregate calls of an operator that does nothing but count all its rows."""
    if operator.kind != "Aggregate" or operator.nodes("groupingExpressions"):
        return []
    found = [node for node in walk(*operator.nodes("aggregateExpressions")) if node.kind == "AggregateExpression"]
    plain = all(
        [node.kind for node in walk(call)] == ["AggregateExpression", "Count", "Literal"]
        and call.child.child.value("value") is not None
        and not call.value("isDistinct")
        for call in found
    )
    return found if plain else []


def literal_value(spark_type: str, text: Any) -> p.Value:
    """Raises ValueError or OverflowError for a value that Python cannot hold exactly."""
    if text is None:
        return None
    if spark_type == "string" and text is not False:
        return str(text)
    if spark_type in ("tinyint", "smallint", "int", "bigint"):
        return int(text)
    if spark_type in ("float", "double"):
        return float(text)
    if spark_type.startswith("decimal"):
        return Decimal(text)
    if spark_type == "boolean":
        return bool(text == "true")
    if spark_type == "date":
        return date(1970, 1, 1) + timedelta(days=int(text))
    if spark_type in ("timestamp", "timestamp_ntz"):
        zone = timezone.utc if spark_type == "timestamp" else None
        return datetime(1970, 1, 1, tzinfo=zone) + timedelta(microseconds=int(text))
    raise ValueError(spark_type)


def as_predicate(node: Node, outputs: Mapping[str, Output], depth: int = 0) -> p.Predicate:
    """`outputs` says what each attribute of the leaf is."""
    if depth > p.MAX_DEPTH:
        return p.Opaque()
    if node.kind in ("And", "Or"):
        parts = tuple(as_predicate(each, outputs, depth + 1) for each in operands(node, node.kind))
        return p.And(parts) if node.kind == "And" else p.Or(parts)
    if node.kind == "Not":
        return p.Not(as_predicate(node.child, outputs, depth + 1))
    subject = outputs.get(node.child.id if node.children else node.id, Output())
    if subject.HasField("matched"):
        # `IS TRUE` differs from the search itself only under NOT.
        is_true = node.kind == "EqualNullSafe" and node.children[1].value("value") == "true" and depth == 0
        if node.kind == "AttributeReference" or is_true:
            return p.Matches(subject.matched)
        return has_text(subject.matched.columns) if node.kind == "IsNotNull" else p.Opaque()
    try:
        return _test_of_column(node, outputs)
    except (ValueError, OverflowError):
        return p.Opaque()


def _test_of_column(node: Node, outputs: Mapping[str, Output]) -> p.Predicate:
    def path(operand: Node) -> Path:
        column = as_column(operand)
        if column is None or not outputs[column.attribute.id].HasField("column"):
            raise ValueError
        return (outputs[column.attribute.id].column, *column.fields)

    def constant(operand: Node) -> p.Value:
        if operand.kind != "Literal":
            raise ValueError
        return literal_value(operand.type, operand.value("value"))

    if node.kind in _OPERATORS:
        left, right = node.children
        if left.kind == "Literal":
            return p.Comparison(path(right), p.MIRRORED[_OPERATORS[node.kind]], constant(left))
        return p.Comparison(path(left), _OPERATORS[node.kind], constant(right))
    if node.kind in ("IsNull", "IsNotNull"):
        return p.IsNull(path(node.child)) if node.kind == "IsNull" else p.Not(p.IsNull(path(node.child)))
    if node.kind == "In":
        return p.In(path(node.child), tuple(map(constant, node.children[1:])))
    if node.kind == "InSet":
        return p.In(path(node.child), tuple(literal_value(node.child.type, text) for text in node.value("values")))
    if node.kind in _TEXT_TESTS and isinstance(text := constant(node.children[1]), str):
        return p.HasText(path(node.child), _TEXT_TESTS[node.kind], text)
    return p.Comparison(path(node), "=", True)
