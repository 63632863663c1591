"""Samples that belong together stay together, without being asked."""

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold

import gpusel
from gpusel.selectors.chain import Chain
from gpusel.study.cohort import Cohort
from samples import classes


def cohort_of(X, y, groups=None):
    return Cohort.of(X, y, groups, None, Chain.of("anova")).with_copies_merged()


@pytest.fixture
def copied():
    X, y = classes(40, 500, missing=0.02)
    X[7] = X[2]
    X[30] = X[31] = X[11] + 0.2 * np.random.default_rng(0).standard_normal(500)
    return X, y


def test_copies_share_a_fold_and_are_named(copied, caplog):
    study = gpusel.discover(*copied, max_size=3)
    assert study.summary["copies"] == [[2, 7], [11, 30, 31]]
    assert all(study.predictions["fold"][rows].nunique() == 1 for rows in study.summary["copies"])
    assert "'11', '30', '31' are copies" in caplog.text


def test_copies_join_their_groups(copied):
    assert len(set(cohort_of(*copied, np.arange(40) // 2).units[[2, 3, 6, 7]])) == 1


def test_a_users_splitter_never_trains_on_a_copy_of_a_test_row(copied):
    splits = cohort_of(*copied).splits(StratifiedKFold(4), 0)
    assert (splits.test.sum(axis=0) == 1).all()
    assert not (splits.test[:, 11] & splits.train[:, 30]).any()
    assert (splits.test[:, 11] != splits.test[:, 30]).any()


def test_near_copies_in_noise_score_chance_by_default():
    subjects, scores = np.arange(60) // 3, []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((20, 500))[subjects] + 0.2 * rng.standard_normal((60, 500))
        study = gpusel.discover(X, subjects % 2, max_size=10, cv=5)
        assert study.summary["n_groups"] == 20
        scores.append(study.summary["nested"]["balanced_accuracy"]["value"])
    assert np.mean(scores) == pytest.approx(0.5, abs=0.13)


@pytest.mark.parametrize("n", [8, 60])
def test_a_huge_class_effect_or_a_dominant_feature_is_no_copy(n):
    rng, y = np.random.default_rng(0), np.arange(n) % 2
    noise = rng.standard_normal((n, 300))
    assert cohort_of(noise + 30 * np.outer(y, rng.standard_normal(300)), y).copies == ()
    assert cohort_of(noise * np.r_[1e6, np.ones(299)], y).copies == ()


@pytest.mark.parametrize(
    ("name", "copies"),
    [
        ("meth_hnscc_blood", ()),
        ("meth_tcga_coad", ()),
        ("alon_colon", ()),
        ("gse5859_sex_batch", ()),
        # These pairs correlate at 0.99 and above after centring; the next closest, at 0.77.
        ("khan_srbct", (("s05", "s08"), ("s20", "s79"))),
    ],
)
def test_real_samples_are_merged_only_if_they_are_copies(name, copies, public_data):
    folder = public_data / "sets" / name
    data = gpusel.read(folder / "matrix.csv.gz", folder / "samples.csv", "label")
    assert cohort_of(data.X, data.y, "none").copies == copies


def test_the_sheets_subjects_are_groups_unless_declined(caplog):
    data = gpusel.simulate(24, 40, paired=True)
    assert gpusel.discover(data.X, data.y, max_size=2).summary["n_groups"] == 12
    assert "same 'subject'" in caplog.text
    assert gpusel.discover(data.X[4:].to_numpy(), data.y[4:], max_size=2).summary["n_groups"] == 10
    assert gpusel.discover(data.X, data.y, groups="none", max_size=2).summary["n_groups"] is None
