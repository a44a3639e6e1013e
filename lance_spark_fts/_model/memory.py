"""How much of this host's memory one process may spend on an index."""

import os
from functools import cache
from pathlib import Path

_MOST = 2 << 30
_CONTAINER_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def index_budget(share_of_host: float = 1.0) -> int:
    """An eighth of the process's share, since the JVM beside it takes most of the memory."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")] if hasattr(os, "sysconf") else [8 * _MOST]
    sizes += [int(text) for path in _CONTAINER_LIMITS if path.exists() and (text := path.read_text().strip()).isdigit()]
    return min(_MOST, int(min(sizes) * share_of_host / 8))
