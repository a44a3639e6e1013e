"""Reads sqlglot's expressions as constants and predicates."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from sqlglot import exp

from lance_spark_fts._frontends.text.statement import function_of, parse
from lance_spark_fts._model import predicates as p
from lance_spark_fts._model.columns import Path

_OPERATORS: dict[type[exp.Expr], str] = {exp.EQ: "=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}


class NotPlain(Exception):
    """Only Spark knows what the expression means."""


def column_parts(node: exp.Expr) -> Path | None:
    node = node.unnest()
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        return (*parts, node.expression.name) if (parts := column_parts(node.this)) else None
    is_column = isinstance(node, exp.Column) and not node.is_star
    return tuple(part.name for part in node.parts) if is_column else None  # type: ignore[attr-defined]


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    if condition is None:
        return []
    condition = condition.unnest()
    return list(condition.flatten()) if isinstance(condition, exp.And) else [condition]


@dataclass(frozen=True)
class Reader:
    text: str
    # The parameters that are plain Python values.
    parameters: Mapping[str, p.Value]

    def constant(self, node: exp.Expr) -> p.Value:
        node = node.unnest()
        if isinstance(node, exp.Null):
            return None
        if isinstance(node, exp.Boolean):
            return bool(node.this)
        if isinstance(node, exp.Placeholder) and node.name in self.parameters:
            return self.parameters[node.name]
        if isinstance(node, exp.Neg) and type(value := self.constant(node.this)) is int:
            return -value
        if isinstance(node, exp.Cast) and node.to.is_type("date"):
            if re.fullmatch(r"\d{4}-\d\d-\d\d", day := str(self.constant(node.this))):
                return date.fromisoformat(day)
        elif isinstance(node, exp.Literal) and "start" in node.meta:
            # Spark's versions and settings differ on escapes and on doubled quotes.
            written = self.text[node.meta["start"] : node.meta["end"] + 1]
            if re.fullmatch(r"'[^'\\$]*'", written):
                return written[1:-1]
            if number := re.fullmatch(r"\d+(\.\d+)?", written):
                return Decimal(written) if number[1] else int(written)
        raise NotPlain

    def predicate(
        self, node: exp.Expr, column: Callable[[Path], Path], call: Callable[[exp.Expr], p.Predicate], depth: int = 0
    ) -> p.Predicate:
        """`column` gives a name's path in the table, and `call` a search's predicate. Both may raise NotPlain."""

        def inner(operand: exp.Expr) -> p.Predicate:
            return self.predicate(operand, column, call, depth + 1)

        node = node.unnest()
        if depth > p.MAX_DEPTH:
            return p.Opaque()
        if isinstance(node, exp.And | exp.Or):
            return (p.And if isinstance(node, exp.And) else p.Or)(tuple(map(inner, node.flatten())))
        if isinstance(node, exp.Not):
            return p.Not(inner(node.this))
        try:
            test = call(node) if function_of(node) else self._test_of_column(node, column)
        except (NotPlain, ValueError):
            return p.Opaque()
        return p.Not(test) if node.args.get("negate") or isinstance(node, exp.NEQ) else test

    def _test_of_column(self, node: exp.Expr, column: Callable[[Path], Path]) -> p.Predicate:
        def path(operand: exp.Expr) -> Path:
            if parts := column_parts(operand):
                return column(parts)
            raise NotPlain

        if operator := "=" if isinstance(node, exp.NEQ) else _OPERATORS.get(type(node)):
            if column_parts(node.expression):
                return p.Comparison(path(node.expression), p.MIRRORED[operator], self.constant(node.this))
            return p.Comparison(path(node.this), operator, self.constant(node.expression))
        if isinstance(node, exp.Between):
            ends = (">=", node.args["low"]), ("<=", node.args["high"])
            return p.And(tuple(p.Comparison(path(node.this), operator, self.constant(end)) for operator, end in ends))
        if isinstance(node, exp.In) and node.expressions:
            return p.In(path(node.this), tuple(map(self.constant, node.expressions)))
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            return p.IsNull(path(node.this))
        if isinstance(node, exp.Like) and (prefix := re.fullmatch(r"([^%_\\]+)%", str(self.constant(node.expression)))):
            return p.HasText(path(node.this), "starts_with", prefix[1])
        return p.Comparison(path(node), "=", True)


def read_condition(text: str) -> list[p.Predicate]:
    """The conjuncts of a filter on one table."""
    reader = Reader(text, {})
    return [
        reader.predicate(each, lambda path: path, lambda _: p.Opaque())
        for each in conjuncts(parse(text, exp.Condition))
    ]
