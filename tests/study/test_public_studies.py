"""Screened studies of public data give what scoring every feature in float64 gives."""

import pytest

import gpusel
from gpusel.selectors.f_screen import FScreen

# From gpusel 0.1.0, which had no screen: the panel, the folds' sizes and the first null scores.
EXPECTED = {
    "singh_prostate": (
        ["f06185", "f08965", "f04365"],
        [13, 21, 17, 9, 4, 17, 33, 3, 24, 18],
        [0.569231, 0.429615, 0.442692, 0.460385, 0.490769],
    ),
    "meth_tcga_kirp_27k": (
        ["cg18043280", "cg08818984", "cg15177359", "cg06204948", "cg05246522", "cg25524473"],
        [5, 1, 7, 38, 1],
        [0.86875, 0.44375, 0.475, 0.475, 0.68125],
    ),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_screened_study_gives_the_released_result(name, public_data, device, monkeypatch):
    rank_exactly = FScreen.rank_exactly
    widths = []
    monkeypatch.setattr(
        FScreen, "rank_exactly", lambda self, sets: widths.append(sets.n_features) or rank_exactly(self, sets)
    )
    directory = public_data / "sets" / name
    data = gpusel.read(directory / "matrix.csv.gz", samples=directory / "samples.csv", label="label")
    summary = gpusel.discover(data.X, data.y, permutations=5, device=device).summary
    panel, fold_sizes, null_scores = EXPECTED[name]
    assert (summary["panel"], summary["fold_sizes"]) == (panel, fold_sizes)
    assert summary["permutation"]["null"] == pytest.approx(null_scores, abs=1e-6)
    assert 0 < max(widths) < data.X.shape[1] / 4
