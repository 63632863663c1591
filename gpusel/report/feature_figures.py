"""Figures of the chosen features."""

from collections import Counter

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy import stats
from scipy.cluster.hierarchy import leaves_list, linkage

from gpusel.report.drawing import (
    BLUE,
    FONT,
    GREY,
    ORANGE,
    canvas,
    colours,
    count_grid,
    dots,
    label,
    legend,
    legend_room,
    room,
    title,
)
from gpusel.report.facts import Facts

MOST_HEAT_ROWS, MOST_HEAT_SAMPLES, MOST_TOP, MOST_BARS, MOST_NODES = 50, 1000, 6, 20, 60


def _clustered(points: np.ndarray, plot: Axes, upright: bool) -> np.ndarray:
    """The order of the rows by Ward's clustering, whose tree is drawn in `plot`."""
    plot.set_axis_off()
    if len(points) < 2:
        return np.arange(len(points))
    merges = linkage(points, "ward")
    order, x, y = leaves_list(merges), [], []
    places, heights = np.argsort(order).astype(float).tolist(), [0.0] * len(points)
    for first, second, height, _ in merges:
        a, b = int(first), int(second)
        x += [places[a], places[a], places[b], places[b], np.nan]
        y += [heights[a], height, height, heights[b], np.nan]
        places.append((places[a] + places[b]) / 2)
        heights.append(height)
    plot.plot(*((x, y) if upright else (y, x)), color="#444444", linewidth=0.6)
    span, tallest = (-0.5, len(points) - 0.5), 1.03 * heights[-1] or 1.0
    plot.set(xlim=span if upright else (tallest, 0), ylim=(0, tallest) if upright else span[::-1])
    return order


def heat_map(facts: Facts) -> Figure | None:
    names = list(map(label, facts.names(facts.findings.panel.columns[:MOST_HEAT_ROWS])))
    if not names:
        return None
    n, classes = len(facts.codes), [label(name, 20) for name in facts.classes]
    rows = np.linspace(0, n - 1, min(n, MOST_HEAT_SAMPLES)).round().astype(int)
    values = pd.DataFrame(facts.measured.values[:, : len(names)])
    values /= values.abs().max()
    z = ((values - values.mean()) / values.std(ddof=0)).to_numpy()[rows]
    width, height, beside = 5.6, max(0.17 * len(names), 1.2), room([*names, "Class"])
    figure, (plot,) = canvas(width, height, right=beside + legend_room(classes), bottom=0.8, top=0.9)
    above = plot.inset_axes((0, 1 + 0.22 / height, 1, 0.6 / height))
    strip = plot.inset_axes((0, 1 + 0.04 / height, 1, 0.15 / height))
    samples = _clustered(np.nan_to_num(z), above, True)
    features = _clustered(np.nan_to_num(z).T, plot.inset_axes((-0.62 / width, 0, 0.6 / width, 1)), False)
    plot.set_facecolor("black")
    image = plot.imshow(
        z[samples].T[features], "PRGn_r", vmin=-3, vmax=3, aspect="auto", interpolation="none"
    )
    shades = colours(len(classes))
    strip.imshow(to_rgba_array(shades)[facts.codes[rows[samples]]][None], aspect="auto", interpolation="none")
    for part, texts in (plot, [names[at] for at in features]), (strip, ["Class"]):
        part.yaxis.tick_right()
        part.set_yticks(range(len(texts)), texts)
        part.set_xticks([])
        part.tick_params(length=0, labelsize=FONT)
        part.spines[:].set_visible(False)
    legend(above, classes, shades, 1 + beside / width)
    key = figure.colorbar(
        image, plot.inset_axes((0.3, -0.24 / height, 0.4, 0.1 / height)), orientation="horizontal"
    )
    key.set_ticks([-3, 0, 3])
    key.set_label("Standard deviations from the feature's mean", fontsize=FONT)
    key.ax.tick_params(labelsize=FONT)
    return figure


def top_features(facts: Facts) -> Figure | None:
    names, classes = (
        facts.names(facts.findings.panel.columns[:MOST_TOP]),
        [label(c, 16) for c in facts.classes],
    )
    if not names:
        return None
    columns, k, shades = min(len(names), 3), len(classes), colours(len(classes))
    figure, plots = canvas(
        2.4, float(np.clip(0.4 * k, 1.2, 4.5)), (-(-len(names) // columns), columns), count=len(names),
        left=room(classes) + 0.1, right=0.3, bottom=0.4, top=0.35, across=0.4, down=0.7,
    )  # fmt: skip
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(facts.codes))
    for at, (plot, name, values) in enumerate(zip(plots, names, facts.measured.values.T, strict=False)):
        for code, shade in enumerate(shades):
            own = (facts.codes == code) & ~np.isnan(values)
            if own.any():
                dots(plot, values[own], code + jitter[own], shade, len(values), 4)
                plot.plot([np.median(values[own])] * 2, [code - 0.38, code + 0.38], color="black")
        shown = classes if at % columns == 0 else []
        plot.set_yticks(range(len(shown)), shown, fontsize=min(FONT, 270 / k))
        plot.set_ylim(k - 0.5, -0.5)
        plot.locator_params("x", nbins=4)
        title(plot, label(name))
    return figure


def stability(facts: Facts) -> Figure | None:
    findings = facts.findings
    counts = Counter(column for fold in findings.fold_panels for column in fold.columns)
    if len(findings.fold_panels) < 2 or not counts:
        return None
    columns = [column for column, _ in counts.most_common()]
    shares = np.array([counts[column] for column in columns]) / len(findings.fold_panels)
    in_panel, names = (
        np.isin(columns, findings.panel.columns),
        list(map(label, facts.names(columns[:MOST_BARS]))),
    )
    keys = ["In the panel", "Not in it"]
    figure, (bars, qq) = canvas(
        2.5,
        max(2.4, 0.17 * len(names)),
        (1, 2),
        left=room(names) + 0.1,
        right=legend_room(keys),
        top=0.35,
        across=1.0,
    )
    bars.barh(range(len(names)), shares[:MOST_BARS], color=np.where(in_panel, BLUE, "#aaaaaa")[:MOST_BARS])
    bars.set_yticks(range(len(names)), names)
    bars.set(xlabel="Folds that chose it", xlim=(0, 1), ylim=(max(len(names), 6) - 0.4, -0.6))
    bars.xaxis.set_major_formatter(PercentFormatter(1, 0))
    title(bars, "Chosen most often")
    quantiles = stats.norm.isf((np.arange(len(shares)) + 0.5) / len(shares))
    qq.plot(quantiles, shares.mean() + shares.std() * quantiles, color=GREY, linestyle=":")
    for chosen, shade in (~in_panel, "#aaaaaa"), (in_panel, BLUE):
        dots(qq, quantiles[chosen], shares[chosen], shade, len(shares))
    qq.set(xlabel="Normal quantile", ylabel="Folds that chose it", ylim=(0, 1.04))
    qq.yaxis.set_major_formatter(PercentFormatter(1, 0))
    title(qq, f"QQ plot of all {len(shares):,} chosen")
    legend(qq, keys, [BLUE, "#aaaaaa"])
    return figure


def overlap(facts: Facts) -> Figure | None:
    shared = facts.measured.overlap
    if shared is None:
        return None
    counts = shared.to_numpy()
    return count_grid(counts, counts / max(counts.max(), 1), list(map(label, shared.index)))[0]


def network(edges: pd.DataFrame, genes: pd.DataFrame) -> Figure:
    """A ring: the panel's genes, the best connected first, and then as many of their partners as fit."""
    linked = Counter([*edges["first"], *edges["second"]])
    nodes = list(dict.fromkeys([*genes.index, *(gene for gene, _ in linked.most_common())]))[:MOST_NODES]
    angles = np.pi / 2 - 2 * np.pi * (np.arange(len(nodes)) + 0.5) / len(nodes)
    places = dict(zip(nodes, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True))
    drawn = [(a, b, score) for a, b, score in edges.to_numpy() if a in places and b in places]
    names, keys = [label(gene, 14) for gene in nodes], ["Hub", "In the panel", "Partner outside it"]
    side, margin = float(np.clip(0.07 * len(nodes), 2.2, 4.2)), room(names) + 0.1
    figure, (plot,) = canvas(
        side, side, left=margin, right=margin + legend_room(keys), bottom=margin, top=margin
    )
    lines = [(places[a], places[b]) for a, b, _ in drawn]
    plot.add_collection(
        LineCollection(lines, colors=GREY, alpha=0.5, linewidths=[0.2 + s for *_, s in drawn])
    )
    for gene, name, angle in zip(nodes, names, np.degrees(angles), strict=True):
        shade = GREY if gene not in genes.index else ORANGE if genes["hub"][gene] else BLUE
        x, y = places[gene]
        plot.plot(x, y, "o", color=shade, markersize=8, clip_on=False)
        plot.text(
            1.08 * x, 1.08 * y, name, rotation=angle + 180 * (x < 0), rotation_mode="anchor", va="center",
            ha="right" if x < 0 else "left", color=shade, fontsize=FONT,
        )  # fmt: skip
    plot.set(xlim=(-1.03, 1.03), ylim=(-1.03, 1.03))
    plot.set_axis_off()
    legend(plot, keys, [ORANGE, BLUE, GREY], 1 + margin / side)
    return figure
