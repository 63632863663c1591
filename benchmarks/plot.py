"""Draws docs/performance.png from the table in docs/performance.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| (.+?) \|.* \| ([\d.,]+)× \| (\d+)×", re.MULTILINE)

if __name__ == "__main__":
    rows = [
        (work, float(ratio.replace(",", "")), int(target))
        for work, ratio, target in ROW.findall((DOCS / "performance.md").read_text())
    ]
    works, ratios, targets = zip(*sorted(rows, key=lambda row: row[1]), strict=True)
    axes = Figure((8, 1 + len(rows) / 6), layout="constrained").subplots()
    axes.barh(works, ratios, color=["C0" if r >= t else "C1" for r, t in zip(ratios, targets, strict=True)])
    axes.scatter(targets, works, marker="|", color="black")
    axes.set(xscale="log", xlabel="Times as fast as the peer (black: target; orange: missed)", ymargin=0.01)
    axes.tick_params(axis="y", labelsize=7)
    axes.figure.savefig(DOCS / "performance.png", dpi=100)
