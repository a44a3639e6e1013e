"""What every change to a table needs: a handle of its own, and another try after a race."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import lance
from lance.commit import CommitConflictError

from lance_spark_fts._execution.failures import lance_errors
from lance_spark_fts._model.errors import Refusal
from lance_spark_fts._model.scan_pb2 import Table
from lance_spark_fts._model.tables import storage_options

Result = TypeVar("Result")

_ATTEMPTS = 3


class LostRace(Refusal):
    pass


@contextmanager
def changing(table: Table, action: str) -> Iterator[None]:
    with lance_errors(table, action):
        try:
            yield
        except OSError as error:
            # Compaction reports a conflict as a plain OSError.
            if isinstance(error, CommitConflictError) or "commit conflict" in str(error):
                raise lost_race(table) from None
            raise


def lost_race(table: Table) -> LostRace:
    return LostRace(
        f"Another writer changed the table at {table.uri} meanwhile, so nothing was committed. Run it again."
    )


def open_for_change(table: Table) -> lance.LanceDataset:
    """Lance moves a dataset to the version that it commits, so a cached one must not be used."""
    version = table.version if table.HasField("version") else None
    return lance.dataset(table.uri, version, storage_options=storage_options(table) or None)


def require_live(table: Table) -> None:
    if table.HasField("version"):
        raise Refusal(f"Version {table.version} of {table.uri} cannot be changed. Open the table without a version.")


def retrying(attempt: Callable[[], Result]) -> Result:
    for _ in range(_ATTEMPTS - 1):
        try:
            return attempt()
        except LostRace:
            continue
    return attempt()
