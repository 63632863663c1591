"""Whether the label or the panel's score tracks something else: a column of the sheet, or sex."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from gpusel.io.names import BATCH_NAMES, names_batches, plain
from gpusel.report.facts import Facts

FDR = 0.05
LEAST_SAMPLES = 6
RARE = 3
"""Values with fewer samples are pooled, since the tests' tails are wrong on nearly empty cells."""

UNTESTED = np.nan, np.nan


def is_quantity(name: object, column: pd.Series) -> bool:
    """Numbers that measure something, unlike those that name a batch or one of a few groups."""
    return column.dtype.kind in "iufM" and column.nunique() > (len(column) / 2 if names_batches(name) else 5)


def _design(column: pd.Series, quantity: bool) -> np.ndarray | None:
    """A quantity's ranks, or an indicator for each category; None if it is constant or names samples."""
    codes, levels = pd.factorize(column, sort=quantity)
    if len(column) < LEAST_SAMPLES or len(levels) < 2 or (not quantity and len(levels) > len(column) / 2):
        return None
    if quantity:
        return stats.rankdata(codes)[:, None]
    codes = np.where(np.bincount(codes)[codes] < RARE, -1, codes)
    indicators = codes[:, None] == np.unique(codes)
    return indicators.astype(float) if indicators.shape[1] > 1 else None


def label_test(design: np.ndarray, codes: np.ndarray) -> tuple[float, float]:
    """Strength and p: Kruskal–Wallis for ranks, else Cramér's V with Fisher's or Pearson's test."""
    classes, n = (codes[:, None] == np.unique(codes)).astype(float), len(codes)
    if classes.shape[1] < 2:
        return UNTESTED
    if design.shape[1] == 1:
        centred = design[:, 0] - design.mean()
        share = ((centred @ classes) ** 2 / classes.sum(axis=0)).sum() / (centred @ centred)
        return float(np.sqrt(share)), float(stats.chi2.sf((n - 1) * share, classes.shape[1] - 1))
    counts = classes.T @ design
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / n
    chi2, (rows, columns) = ((counts - expected) ** 2 / expected).sum(), counts.shape
    if counts.size == 4:
        p = stats.fisher_exact(counts.astype(int)).pvalue
    else:
        p = stats.chi2.sf(chi2, (rows - 1) * (columns - 1))
    return float(np.sqrt(chi2 / n / (min(rows, columns) - 1))), float(p)


def score_test(design: np.ndarray, codes: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """The partial correlation and F-test of the scores' ranks on `design`, with the class held fixed.

    Without holding it fixed, any score that predicts the label would track all that the label tracks.
    Of several scores, the strongest counts, with Bonferroni's correction.
    """
    ranks, classes = stats.rankdata(scores, axis=0), (codes[:, None] == np.unique(codes)).astype(float)

    def unexplained(by: np.ndarray) -> tuple[np.ndarray, int]:
        weights, _, rank, _ = np.linalg.lstsq(by, ranks, rcond=1e-10)
        return ((ranks - by @ weights) ** 2).sum(axis=0), int(rank)

    (before, fixed), (after, used) = unexplained(classes), unexplained(np.hstack([classes, design]))
    varies = before > 1e-6
    if not (fixed < used < len(codes) and varies.any()):
        return UNTESTED
    share = float(np.clip(1 - after[varies] / before[varies], 0, 1).max())
    p = stats.beta.sf(share, (used - fixed) / 2, (len(codes) - used) / 2)
    return share**0.5, min(1.0, float(p * varies.sum()))


def _tests(facts: Facts, name: object, column: pd.Series) -> tuple[float, ...]:
    """Rows of one group are not independent, so only its first counts (in each class, for the label)."""
    units, codes, scores = facts.findings.context.cohort.units, facts.codes, facts.sample_scores
    units, quantity = np.arange(len(codes)) if units is None else units, is_quantity(name, column)
    given, column = column.notna().to_numpy(), column if quantity else column.astype(str)

    def first(keys: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        rows = np.flatnonzero(usable)[np.unique(keys[usable], return_index=True)[1]]
        return rows, _design(column.iloc[rows], quantity)

    rows, design = first(units * len(facts.classes) + codes, given)
    with_label = UNTESTED if design is None else label_test(design, codes[rows])
    rows, design = first(units, given & ~np.isnan(scores).any(axis=1))
    return *with_label, *(UNTESTED if design is None else score_test(design, codes[rows], scores[rows]))


def confounding_table(facts: Facts) -> pd.DataFrame | None:
    """A row for each column of the sheet that can be tested, the most suspect first."""
    if facts.sheet is None:
        return None
    table = pd.DataFrame(
        [_tests(facts, name, column) for name, column in facts.sheet.items()],
        pd.Index(map(str, facts.sheet.columns), name="column"),
        ["label_strength", "label_p", "score_strength", "score_p"],
    ).dropna(how="all")
    if table.empty:
        return None
    p = table[["label_p", "score_p"]].to_numpy()
    q, tested = np.full(p.shape, np.nan), ~np.isnan(p)
    q[tested] = stats.false_discovery_control(p[tested].clip(0, 1))
    table.insert(2, "label_q", q[:, 0])
    table["score_q"] = q[:, 1]
    return table.iloc[np.argsort(np.nanmin(p, axis=1), kind="stable")]


def batch_column(facts: Facts) -> pd.Series | None:
    """The sheet's column whose name most suggests a batch, or else the cohorts."""
    columns = [] if facts.sheet is None else list(facts.sheet.items())
    for pattern in BATCH_NAMES:
        for name, column in columns:
            if re.fullmatch(pattern, plain(str(name))) and 1 < column.nunique() < len(column):
                return column
    cohorts = facts.findings.context.cohort.cohorts
    return None if cohorts is None else pd.Series(cohorts + 1, name="cohort")


@dataclass(frozen=True)
class SexChromosomes:
    on_x: int
    """Of the panel's features. One in a region that X shares with Y counts here."""
    on_y: int
    located: int
    """How many of the panel's features have a known chromosome."""
    background: float
    """The share of all located features that lie on X or Y."""
    p_value: float

    @property
    def leans(self) -> bool:
        """Anything on Y measures sex, whether or not there is more of it than chance would give."""
        return self.on_y > 0 or self.p_value < FDR


def sex_chromosomes(facts: Facts) -> SexChromosomes | None:
    if "chromosome" not in facts.annotation:
        return None
    codes, cells = pd.factorize(facts.annotation["chromosome"])
    names = [str(cell).upper().replace("CHR", "").split(";") for cell in cells]
    x, y, located = (
        np.array(flags)[codes]
        for flags in (["X" in one for one in names], ["Y" in one for one in names], cells != "")
    )
    panel, either = facts.findings.panel.columns, x | y
    if not located[panel].any():
        return None
    p = stats.hypergeom.sf(either[panel].sum() - 1, located.sum(), either.sum(), located[panel].sum())
    on_x, on_y = int(x[panel].sum()), int((y & ~x)[panel].sum())
    return SexChromosomes(on_x, on_y, int(located[panel].sum()), either.sum() / located.sum(), float(p))
