"""Where a table is, and how to reach it."""

import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

from lance_spark_fts._model.errors import Refusal
from lance_spark_fts._model.options import read_options, whole_number
from lance_spark_fts._model.scan_pb2 import StorageOption, Table
from lance_spark_fts._model.settings import storage_options_in

FORMAT = "lance_fts"


def locate(
    uri: str | os.PathLike[str], version: int | str | None = None, storage_options: Mapping[str, str] | None = None
) -> Table:
    table = with_storage_defaults(Table(uri=_lance_uri(os.fspath(uri))), storage_options or {})
    if version is not None:
        readers = {"version": whole_number(1, 2**63 - 1)}
        table.version = read_options("the table", {"version": str(version)}, readers)["version"]
    return table


def locate_by_options(options: Mapping[str, str]) -> Table:
    """The table that the options of the data source name."""
    lower = {key.lower(): value for key, value in options.items()}
    if "location" in lower:
        # Spark's catalog keeps the path as an escaped URI.
        location = lower["location"]
        lower["path"] = location if location.startswith("file:") else unquote(location)
    if "path" not in lower:
        raise Refusal(f"A {FORMAT} table needs a path. Give it to load() or save(), or as OPTIONS (path '...').")
    return locate(lower["path"], lower.get("version"), storage_options_in(lower))


def with_storage_defaults(table: Table, defaults: Mapping[str, str]) -> Table:
    options = {key.strip().lower(): str(value) for key, value in defaults.items()} | storage_options(table)
    completed = Table()
    completed.CopyFrom(table)
    del completed.storage_options[:]
    completed.storage_options.extend(StorageOption(key=key, value=options[key]) for key in sorted(options))
    return completed


def storage_options(table: Table) -> dict[str, str]:
    return {option.key: option.value for option in table.storage_options}


def _lance_uri(uri: str) -> str:
    if not uri.strip():
        raise Refusal("The table's path is empty. Give a directory or a URI such as s3://bucket/docs.lance.")
    scheme = re.match(r"([a-zA-Z][\w+-]+):/+", uri)
    if not scheme:
        # Workers have other working directories.
        return os.path.abspath(os.path.expanduser(uri))
    name, rest = scheme[1].lower(), uri[scheme.end() :].rstrip("/")
    if name == "file":
        return os.path.normpath("/" + unquote(rest))
    if re.match(r"[^/]*:[^/]*@", rest) or "?" in rest:
        raise Refusal("A table's URI must not hold credentials or a query, as plans show it. Use storage options.")
    return f"{'s3' if name in ('s3a', 's3n') else name}://{rest}"
