"""Times contenders side by side, and prints tables."""

import json
import statistics
import subprocess
import sys
import time


def seconds(action):
    started = time.perf_counter()
    result = action()
    return time.perf_counter() - started, result


def race(contenders, queries, check, rounds=3):
    """Median milliseconds by contender. They take turns at the queries, so that noise falls on all alike.

    The first round warms caches, is not timed, and has its rows checked by `check(query, rows by contender)`.
    """
    times = {name: [] for name in contenders}
    for query in queries:
        check(query, {name: run(query) for name, run in contenders.items()})
    for _ in range(rounds):
        for name, run in contenders.items():
            for query in queries:
                times[name].append(seconds(lambda run=run, query=query: run(query))[0])
    return {name: 1000 * statistics.median(each) for name, each in times.items()}


def fresh(*arguments):
    """Calls a function of fresh_process.py."""
    command = [sys.executable, "-m", "benchmarks.fresh_process", *map(str, arguments)]
    return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).splitlines()[-1])


def all_equal(query, results):
    first, *others = results.values()
    assert all(other == first for other in others), f"The contenders disagree on {query!r}."


def report(title, heads, rows):
    print(f"\n### {title}\n")
    for cells in heads, ["---"] * len(heads), *rows:
        print("| " + " | ".join(map(_cell, cells)) + " |", flush=True)


def times(ratio):
    return f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.2f}x"


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.3f}"
    return "" if value is None else str(value)
