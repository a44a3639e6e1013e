"""The second step, after filters have moved to their tables: replaces each leaf by a planned scan.

LocalLimit 10                             LocalLimit 10
  Sort _score DESC                          Sort _score DESC
    Project [id, _score]            =>        Project [id, _score]
      Filter _match AND year > 2020             leaf [id, _score] with the search, the filter, the order and the limit
        leaf [id, year, body, _match, _score]
"""

from collections.abc import Iterator, Mapping, Sequence

from lance_spark_fts._delivery.types import require_same_type
from lance_spark_fts._frontends.catalyst.edits import Edits, Spec, make, table
from lance_spark_fts._frontends.catalyst.expressions import as_column, as_predicate
from lance_spark_fts._frontends.catalyst.leaves import Leaf, open_leaves
from lance_spark_fts._frontends.catalyst.nodes import Node, operands, referenced_ids, walk
from lance_spark_fts._model.scan_pb2 import Matched, Output, ScanRequest, SortKey
from lance_spark_fts._model.settings import Settings
from lance_spark_fts._planning.explain import explain
from lance_spark_fts._planning.filters import push_filter
from lance_spark_fts._planning.outputs import POSITION_OUTPUT, column_output
from lance_spark_fts._planning.scans import COUNT_OUTPUT, Limit, estimated_bytes, plan_scan


def push_down(nodes: list[Node], settings: Settings) -> Edits:
    edits = Edits()
    for leaf in open_leaves(nodes, settings).values():
        _plan_leaf(leaf, settings, edits)
    return edits


def _plan_leaf(leaf: Leaf, settings: Settings, edits: Edits) -> None:
    attributes, top = leaf.node.output, leaf.node
    stored = attributes[: len(attributes) - len(leaf.bound)]
    meanings = [*(column_output(attribute.name) for attribute in stored), *leaf.bound]
    outputs = {attribute.id: output for attribute, output in zip(attributes, meanings, strict=True)}

    conjuncts: list[Node] = []
    if top.parent and top.parent.kind == "Filter":
        top = top.parent
        conjuncts = operands(top.node("condition"), "And")
    project = top.parent if top.parent and top.parent.kind == "Project" else None
    selected = project.nodes("projectList") if project else attributes
    used = referenced_ids(*selected, *conjuncts)
    for attribute in stored:
        if attribute.id in used:
            require_same_type(leaf.snapshot, attribute.name, attribute.type)

    pushed = push_filter(leaf.snapshot, [as_predicate(conjunct, outputs) for conjunct in conjuncts])
    remaining = [conjuncts[place] for place in pushed.remaining]
    aggregate = (project or top).parent
    if aggregate and not remaining and (counts := _row_counts(aggregate)):
        count = edits.new_attribute("count", "long")
        for call in counts:
            edits.replace(call, count)
        scan = _scan(leaf, plan_scan(leaf.snapshot, [COUNT_OUTPUT], settings, pushed), [count])
        edits.replace(aggregate, make("project", aggregate.nodes("aggregateExpressions"), scan))
        return

    needed = referenced_ids(*selected, *remaining)
    kept = [attribute for attribute in attributes if attribute.id in needed]
    for id_ in needed - referenced_ids(*selected, *_beyond_and_or(remaining)):
        if outputs[id_].HasField("matched"):
            # The filter drops NULL and false alike, so the text need not be read to tell them apart.
            outputs[id_] = Output(name=outputs[id_].name, matched=Matched(query=outputs[id_].matched.query))
    request = plan_scan(leaf.snapshot, [outputs[each.id] for each in kept], settings, pushed, _limit(top, outputs))
    edits.replace(leaf.node, _scan(leaf, request, kept or [edits.new_attribute(POSITION_OUTPUT.name, "long")]))
    if remaining:
        edits.update(top, condition=make("and", *remaining))
    elif conjuncts:
        edits.replace(top, leaf.node)


def _beyond_and_or(conditions: Sequence[Node]) -> Iterator[Node]:
    """The parts of the conditions in which NULL and false may differ."""
    pending = list(conditions)
    while pending:
        node = pending.pop()
        if node.kind in ("And", "Or"):
            pending += node.children
        elif node.kind != "AttributeReference":
            yield node


def _scan(leaf: Leaf, request: ScanRequest, attributes: Sequence[Spec]) -> Spec:
    return table(request, attributes, explain(leaf.snapshot, request), estimated_bytes(leaf.snapshot, request))


def _row_counts(operator: Node) -> list[Node]:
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


def _limit(top: Node, outputs: Mapping[str, Output]) -> Limit | None:
    """The limit above, if only projections and one sort lie between."""
    order: list[SortKey | None] = []
    node, visible = top.parent, dict(outputs)
    while node is not None:
        if node.kind == "LocalLimit" and node.node("limitExpr").kind == "Literal":
            return Limit(int(node.node("limitExpr").value("value")), order)
        if node.kind == "Project":
            visible = {each.id: output for each in node.nodes("projectList") if (output := _output(each, visible))}
        elif node.kind == "Sort" and node.value("global") and not order:
            order = [_sort_key(key, visible) for key in node.nodes("order")]
        else:
            break
        node = node.parent
    return None


def _output(expression: Node, visible: Mapping[str, Output]) -> Output | None:
    column = as_column(expression)
    return visible.get(column.attribute.id) if column and not column.fields else None


def _sort_key(key: Node, visible: Mapping[str, Output]) -> SortKey | None:
    value = _output(key.child, visible)
    descending, nulls_first = key.text("direction") == "Descending", key.text("nullOrdering") == "NullsFirst"
    return None if value is None else SortKey(value=value, descending=descending, nulls_first=nulls_first)
