"""Draws docs/headline.svg from the first row of docs/performance.md. Needs matplotlib."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
NAMES = [
    "lance-spark-fts",
    "floor: pylance, and Spark collecting local rows",
    "by hand: pylance, then createDataFrame",
    "lance-spark-fts, forced into tasks",
    "a task a fragment (a model of the JVM connector)",
    "rlike over Parquet",
    "contains over Parquet",
]

row = re.search(r"^\| top-10 \|(.*)\|$", (DOCS / "performance.md").read_text(), re.M)[1]
times, names = zip(
    *sorted(zip((float(cell.split()[0].replace(",", "")) for cell in row.split("|")), NAMES, strict=True)), strict=True
)

plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "0"}
figure, axes = plt.subplots(figsize=(8, 2.9), layout="constrained")
bars = axes.barh(names, times, color=["#d9480f" if name.startswith("lance-spark-fts") else "#adb5bd" for name in names])
axes.bar_label(bars, [f"{time:,.0f} ms" for time in times], padding=4)
axes.set(xscale="log", xlim=(1, 4 * max(times)), xlabel="Top-10 query, warm median in milliseconds (log scale)")
axes.invert_yaxis()
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "headline.svg", metadata={"Date": None, "Creator": None})
