"""Figures of the samples' quality."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from gpusel.report.confounding import batch_column
from gpusel.report.drawing import MOST_IN_LEGEND, canvas, colours, dots, label, legend, legend_room, title
from gpusel.report.facts import Facts


def missing(facts: Facts) -> Figure | None:
    rates, names = facts.measured.missing, [label(name, 20) for name in facts.classes]
    if not rates.any():
        return None
    figure, (plot,) = canvas(5.6, 2.0, left=0.95, right=legend_room(names))
    shades = colours(len(names))
    for code, shade in enumerate(shades):
        rows = np.flatnonzero(facts.codes == code)
        dots(plot, rows + 1, rates[rows], shade, len(rates))
    plot.set(
        xlabel="Sample, in the order given",
        ylabel="Missing values",
        ylim=np.array([-0.04, 1.1]) * rates.max(),
    )
    plot.yaxis.set_major_formatter(PercentFormatter(1))
    legend(plot, names, shades)
    return figure


def components(facts: Facts) -> Figure | None:
    scores, explained = facts.measured.components, facts.measured.explained
    if not explained.any():
        return None
    colourings = [("class", facts.codes, [label(name, 16) for name in facts.classes])]
    if (batch := batch_column(facts)) is not None:
        numbers = batch.dtype.kind in "iuf"
        codes, levels = pd.factorize(batch if numbers else batch.map(str, "ignore"), True, False)
        names = ["not given" if pd.isna(v) else label(f"{v:.15g}" if numbers else v, 16) for v in levels]
        count = f" ({len(names):,} values)" * (len(names) > MOST_IN_LEGEND)
        colourings.append((label(batch.name, 16) + count, codes, names))
    rooms = [legend_room(names) for *_, names in colourings]
    figure, plots = canvas(
        2.9, 2.9, (1, len(colourings)), left=0.85, right=rooms[-1], top=0.35, across=rooms[0] + 0.8
    )
    for plot, (by, codes, names) in zip(plots, colourings, strict=True):
        shades = colours(len(names))
        for code, shade in enumerate(shades):
            dots(plot, scores[codes == code, 0], scores[codes == code, 1], shade, len(codes))
        plot.set(xlabel=f"PC1 ({explained[0]:.1%} of variance)", ylabel=f"PC2 ({explained[1]:.1%})")
        title(plot, f"Coloured by {by}")
        legend(plot, names, shades)
    return figure
