"""Fits a Python worker to one task's share of its host."""

import os
import sys
from zipimport import zipimporter

from lance_spark_fts._execution.snapshots import limit_caches
from lance_spark_fts._model.memory import index_budget


def prepare_worker(task_cpus: int) -> None:
    limit_caches(index_budget(min(1.0, task_cpus / (os.cpu_count() or 1))))
    # Before every task PySpark invalidates the import caches, and each zip importer then reads its archive again,
    # which takes longer than most searches. Python makes the importers anew when it needs them.
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter):
            del sys.path_importer_cache[path]
