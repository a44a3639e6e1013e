"""Runs our functions in Spark's Python workers."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

Batches = Iterator[pa.RecordBatch]


def worker_function(
    name: str, function: Callable[..., Batches], *arguments: object
) -> Callable[[Iterable[Any]], Batches]:
    """A function for `mapInArrow` that calls `function(batches, *arguments)`. Plans show just its name.

    It travels by value and unpickles the rest itself, so it runs before this package and Lance are imported.
    """
    call = pickle.dumps((function, arguments))

    def run(batches: Iterable[Any]) -> Any:
        import os
        import socket
        import sys

        from pyspark import TaskContext

        task = TaskContext.get()
        cpus = max(1, int(task.cpus())) if task else 1
        # Lance would size its pools for the whole host, which has a worker for every task.
        os.environ.setdefault("LANCE_CPU_THREADS", str(cpus))
        try:
            from lance_spark_fts._delivery.worker_setup import prepare_worker
        except ImportError as error:
            raise ImportError(
                f"{error.name} is not installed for {sys.executable} on executor {socket.gethostname()}. "
                "Run `pip install lance-spark-fts` for every executor's Python, or ship an environment with --archives."
            ) from None
        prepare_worker(cpus)
        target, rest = pickle.loads(call)
        yield from target(batches, *rest)
        # Spark ends a worker that leaves input unread, and the next would have to import and open everything again.
        for _ in batches:
            pass

    run.__name__ = name
    return run
