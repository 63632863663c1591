"""A row for each of the panel's features."""

import numpy as np
import pandas as pd

from gpusel.report.facts import Facts
from gpusel.report.measurements import MOST_SEARCHED


def contrast(values: np.ndarray, inside: np.ndarray) -> tuple[float, float]:
    """The mean of the samples `inside` less that of the rest, and that in pooled SDs (Cohen's d)."""
    seen = ~np.isnan(values)
    own, rest = values[seen & inside], values[seen & ~inside]
    if not (len(own) and len(rest)):
        return np.nan, np.nan
    difference = float(own.mean() - rest.mean())
    spread = np.hypot.reduce(np.concatenate([own - own.mean(), rest - rest.mean()]))
    if spread == 0:
        return difference, np.copysign(np.inf, difference) if difference else np.nan
    return difference, float(difference / spread * np.sqrt(seen.sum() - 2))


def _effect(facts: Facts, values: np.ndarray) -> tuple[str, float, float]:
    """For the positive class of two, or else for the class that stands out most."""
    found = {code: contrast(values, facts.codes == code) for code in facts.scores}
    code = max(found, key=lambda code: np.nan_to_num(abs(found[code][1])))
    difference, effect = found[code]
    direction = f"{'higher' if effect > 0 else 'lower'} in {facts.classes[code]}" if abs(effect) > 0 else ""
    return direction, difference, effect


def panel_table(facts: Facts) -> pd.DataFrame:
    findings, measured, columns = facts.findings, facts.measured, facts.findings.panel.columns
    table = pd.DataFrame(
        [_effect(facts, values) for values in measured.values.T],
        findings.context.cohort.table.features(np.array(columns, int)),
        ["direction", "difference", "effect"],
    )
    for at, (name, known) in enumerate(facts.annotation.items()):
        table.insert(at, name, known.iloc[columns].to_numpy())
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    table["frequency"] = np.mean([np.isin(columns, fold.columns) for fold in findings.fold_panels], axis=0)
    stand_ins = [
        "; ".join(f"{facts.names([column])[0]} r = {r:.2f}" for column, r in found)
        for found in measured.stand_ins
    ]
    table["stand_ins"] = stand_ins + ["not searched"] * (len(columns) - MOST_SEARCHED)
    return table
