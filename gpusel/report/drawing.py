"""What all figures share. Margins are worked out from the labels: a layout engine would double the time."""

import io
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = BLUE, ORANGE, "#009e73", "#cc79a7", "#e6ab02", "#56b4e9", "#222222", "#999999"
FONT = 9
LONGEST_LABEL = 30
MOST_IN_LEGEND = 14
MOST_VECTOR_POINTS = 400


def label(value: object, longest: int = LONGEST_LABEL) -> str:
    """The user's text, on one line, shortened in the middle, and never taken for mathematics."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-((longest - 1) // 2) :]}"
    return text.replace("$", r"\$")


def room(labels: Iterable[str]) -> float:
    """Inches for the widest of some labels."""
    widths = (sum(0.125 if c in "MWmw" else 0.095 if c.isupper() else 0.078 for c in text) for text in labels)
    return 0.15 + max(widths, default=0)


def colours(count: int) -> list[Any]:
    return list(PALETTE[:count] if count <= len(PALETTE) else colormaps["turbo"](np.linspace(0, 1, count)))


def canvas(
    width: float,
    height: float,
    shape: tuple[int, int] = (1, 1),
    *,
    left: float = 0.7,
    right: float = 0.2,
    bottom: float = 0.55,
    top: float = 0.2,
    across: float = 0.8,
    down: float = 0.5,
    count: int | None = None,
) -> tuple[Figure, list[Axes]]:
    """The first `count` of a grid of plots, each `width` by `height`. All lengths are inches."""
    rows, columns = shape
    whole = left + columns * (width + across) - across + right, bottom + rows * (height + down) - down + top
    figure, plots = Figure(whole, facecolor="white"), []
    figure.set_layout_engine("none")
    for row, column in list(np.ndindex(shape))[:count]:
        x, y = left + column * (width + across), bottom + (rows - 1 - row) * (height + down)
        plot = figure.add_axes((x / whole[0], y / whole[1], width / whole[0], height / whole[1]))
        plot.spines[["top", "right"]].set_visible(False)
        plot.tick_params(labelsize=FONT)
        plot.locator_params(nbins=5)
        plots.append(plot)
    return figure, plots


def title(plot: Axes, text: str) -> None:
    # A given height saves Matplotlib from measuring every tick to find one.
    plot.set_title(text, fontsize=FONT + 1, y=1.0)


def legend_room(names: Sequence[str]) -> float:
    return 0.55 + room(names) if len(names) <= MOST_IN_LEGEND else 0.2


def legend(plot: Axes, names: Sequence[str], shades: Sequence[Any], x: float = 1.0) -> None:
    """To the right of the plot, unless there are too many colours to tell apart."""
    if len(names) <= MOST_IN_LEGEND:
        marks = [Patch(color=shade) for shade in shades]
        plot.legend(
            marks, names, loc="upper left", bbox_to_anchor=(x, 1), frameon=False, fontsize=FONT,
            handlelength=1.2, handletextpad=0.5, borderaxespad=0.3,
        )  # fmt: skip


def dots(plot: Axes, x: np.ndarray, y: np.ndarray, shade: Any, total: int, size: float = 5) -> None:
    """Some of a figure's `total` samples."""
    many = total > MOST_VECTOR_POINTS
    plot.plot(x, y, "o", color=shade, markersize=size / (1 + many), alpha=0.75, mew=0, rasterized=many)


def count_grid(counts: np.ndarray, shares: np.ndarray, names: list[str]) -> tuple[Figure, Axes]:
    """A square of counts, shaded by `shares`."""
    k, margin = len(names), room(names)
    side = float(np.clip(0.45 * k, 2.6, 7))
    slanted = margin > side / k + 0.1
    figure, (plot,) = canvas(side, side, left=margin + 0.4, bottom=0.4 + (0.75 * margin if slanted else 0.2))
    plot.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    plot.set_xticks(range(k), names, rotation=45 * slanted, ha="right" if slanted else "center")
    plot.set_yticks(range(k), names)
    plot.tick_params(length=0, labelsize=min(FONT, 60 * side / k))
    plot.spines[:].set_visible(False)
    for (row, column), count in np.ndenumerate(counts):
        if k <= 8 or (count and k <= 24):
            shade = "white" if shares[row, column] > 0.55 else "black"
            plot.text(column, row, f"{count:,}", ha="center", va="center", color=shade, fontsize=FONT + 1)
    return figure, plot


def render(figure: Figure, kind: str) -> bytes:
    """As "svg" or "png". The same figure gives the same bytes."""
    out = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(out, format=kind, dpi=200, metadata={"Date": None} if kind == "svg" else None)
    if kind != "svg":
        return out.getvalue()
    numbers: dict[bytes, int] = {}
    # Matplotlib makes its ids at random, unless a global setting says otherwise.
    return re.sub(
        rb'(id="|href="#|url\(#)((?:[pmh]|image|Im_image|C[0-9a-f]+_[0-9a-f]+_)[0-9a-f]{10})(?=[")])',
        lambda found: b"%sn%d" % (found[1], numbers.setdefault(found[2], len(numbers))),
        out.getvalue(),
    )
