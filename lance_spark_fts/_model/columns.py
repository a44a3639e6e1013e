"""Paths to columns and nested fields."""

import re
from collections.abc import Iterable

import pyarrow as pa

from lance_spark_fts._model.errors import Refusal, suggest

Path = tuple[str, ...]

_PART = re.compile(r"`((?:[^`]|``)+)`|([^.`]+)")
_PATH = re.compile(rf"(?:{_PART.pattern})(?:\.(?:{_PART.pattern}))*")


def parse_path(name: str) -> Path:
    """Reads `a.b`, where backticks keep dots within a part, as Spark and Lance both do."""
    if not _PATH.fullmatch(name):
        raise Refusal(f"{name!r} is not a column name. Write a.b for a nested field, with odd names in backticks.")
    return tuple(quoted.replace("``", "`") or plain for quoted, plain in _PART.findall(name))


def quote(*path: str) -> str:
    """The path as both Spark SQL and Lance read it."""
    return ".".join("`" + part.replace("`", "``") + "`" for part in path)


def display(column: str) -> str:
    """A quoted path as a person would write it."""
    return ".".join(part if part.isidentifier() else quote(part) for part in parse_path(column))


def find_name(name: str, names: Iterable[str]) -> str | None:
    """The name as it is spelled in `names`. Letter case matters only between names that differ in nothing else."""
    alike = [candidate for candidate in names if candidate.lower() == name.lower()]
    if name in alike:
        return name
    if len(alike) > 1:
        raise Refusal(f"Column {name} could be {' or '.join(alike)}. Spell it with the right letter case.")
    return alike[0] if alike else None


def resolve(path: Path, schema: pa.Schema) -> tuple[Path, pa.DataType]:
    """The path as the schema spells it, and the type that it leads to."""
    found: list[str] = []
    data_type = pa.struct(schema)
    for part in path:
        if not pa.types.is_struct(data_type):
            raise Refusal(f"Column {'.'.join(found)} is not a struct, so it has no field {part}.")
        names = [field.name for field in data_type]
        name = find_name(part, names)
        if name is None:
            raise Refusal(f"The table has no column {'.'.join([*found, part])}. {suggest(part, names)}")
        found.append(name)
        data_type = data_type.field(name).type
    return tuple(found), data_type


def is_list(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_string(data_type: pa.DataType) -> bool:
    return str(data_type) in ("string", "large_string", "string_view")


def is_json(field: pa.Field) -> bool:
    # Before pyarrow 19 the extension type is unknown, and its name stays in the field's metadata.
    unknown_extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    return getattr(field.type, "extension_name", unknown_extension) in ("arrow.json", "lance.json")


def field_at(path: Path, schema: pa.Schema) -> pa.Field:
    field = schema.field(path[0])
    for part in path[1:]:
        field = field.type.field(part)
    return field


def text_column(path: Path, schema: pa.Schema) -> str:
    """The quoted path of a column that can be indexed and searched."""
    found, data_type = resolve(path, schema)
    element = data_type.value_type if is_list(data_type) else data_type
    if not is_string(element) and not is_json(field_at(found, schema)):
        raise Refusal(
            f"Column {'.'.join(found)} holds {data_type}, not text. Use a column of strings, lists of strings or JSON."
        )
    if "_score" in schema.names:
        raise Refusal("Lance cannot search a table that has a column named _score. Rename that column.")
    return quote(*found)
