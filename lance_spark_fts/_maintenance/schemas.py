"""Whether rows fit a table, and making them fit."""

from collections import Counter

import pyarrow as pa

from lance_spark_fts._model.columns import find_name, is_list
from lance_spark_fts._model.errors import Refusal, suggest
from lance_spark_fts._model.types import readable_type

_RESERVED = ("_rowid", "_rowaddr", "_rowoffset", "_row_created_at_version", "_row_last_updated_at_version")


def require_storable(schema: pa.Schema) -> None:
    if not schema.names:
        raise Refusal("The DataFrame has no columns. Select at least one.")
    for name in schema.names:
        if name in _RESERVED or "." in name:
            raise Refusal(f"Lance cannot store a column named {name!r}, which is reserved or has a dot. Rename it.")
    _require_storable_fields(list(schema), "")


def _require_storable_fields(fields: list[pa.Field], parent: str) -> None:
    uses = Counter(field.name.lower() for field in fields)
    for field in fields:
        if not field.name or "`" in field.name or uses[field.name.lower()] > 1:
            raise Refusal(f"The column name {parent + field.name!r} is empty, repeated or has a backtick. Rename it.")
        inner = [field.type.field(place) for place in range(field.type.num_fields)]
        if pa.types.is_struct(field.type) and not inner:
            raise Refusal(f"Column {parent}{field.name} is a struct without fields, which Lance cannot store. Drop it.")
        _require_storable_fields(inner, f"{parent}{field.name}.")


def match_columns(given: pa.Schema, stored: pa.Schema) -> list[str]:
    """For each of the table's columns, its name among the given ones."""
    for name in given.names:
        if find_name(name, stored.names) is None:
            raise Refusal(f"Cannot append column {name}, which the table does not have. {suggest(name, stored.names)}")
    sources = []
    for field in stored:
        name = find_name(field.name, given.names)
        if name is None:
            raise Refusal(
                f"Cannot append without the table's column {field.name}. Add it, as NULL if it has no values."
            )
        wanted = readable_type(field.type)
        if wanted is None or not _fits(given.field(name).type, wanted):
            raise Refusal(
                f"Cannot append column {name} of type {given.field(name).type}: the table has {field.type}. "
                "Cast it, or overwrite the table to change its schema."
            )
        sources.append(name)
    return sources


def _fits(given: pa.DataType, wanted: pa.DataType) -> bool:
    """Every value of one is a value of the other."""
    if given == wanted or pa.types.is_null(given):
        return True
    for kind in pa.types.is_integer, pa.types.is_floating:
        if kind(given) and kind(wanted):
            return bool(given.bit_width <= wanted.bit_width)
    if pa.types.is_decimal(given) and pa.types.is_decimal(wanted):
        return bool(given.scale <= wanted.scale and given.precision - given.scale <= wanted.precision - wanted.scale)
    if pa.types.is_struct(given) and pa.types.is_struct(wanted):
        same_names = sorted(field.name for field in given) == sorted(field.name for field in wanted)
        return same_names and all(_fits(given.field(field.name).type, field.type) for field in wanted)
    if pa.types.is_map(given) and pa.types.is_map(wanted):
        return _fits(given.key_type, wanted.key_type) and _fits(given.item_type, wanted.item_type)
    if pa.types.is_map(given) or pa.types.is_map(wanted):
        return False
    return is_list(given) and is_list(wanted) and _fits(given.value_type, wanted.value_type)


def conform(batch: pa.RecordBatch, sources: list[str], schema: pa.Schema) -> pa.RecordBatch:
    columns = []
    for source, field in zip(sources, schema, strict=True):
        column = batch[source]
        if column.null_count and not field.nullable:
            raise Refusal(f"Column {source} has a NULL, which the table does not allow there. Fill or drop those rows.")
        if pa.types.is_nested(column.type):
            # Spark 3 sends an empty inner list without its offsets, on which Lance panics. A copy has them.
            column = pa.concat_arrays([column])
        try:
            columns.append(column if column.type == field.type else column.cast(field.type))
        except pa.ArrowException as error:
            raise Refusal(f"A value of column {source} does not fit the table's {field.type}: {error}") from None
    return pa.RecordBatch.from_arrays(columns, schema=schema)
