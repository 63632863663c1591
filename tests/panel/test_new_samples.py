import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

import gpusel
from gpusel import Dataset, InputError


def cohort(n=80, seed=0, effect=1.5, share=0.5):
    """Log intensities of 40 probes, of which the first six move up or down in cases."""
    levels, rng = np.random.default_rng(99).uniform(6, 11, 40), np.random.default_rng(seed)
    case = np.arange(n) < share * n
    X = rng.standard_normal((n, 40))
    X[:, :6] += effect * np.outer(case, [1, -1] * 3)
    return pd.DataFrame(levels + 0.5 * X).add_prefix("p"), np.where(case, "case", "control")


def trained(X, y, size=3, **settings):
    return gpusel.discover(X, y, sizes=[size], cv=5, **settings).panel


def betas(X):
    return 1 / (1 + 2 ** (8.5 - X))


def test_features_are_matched_by_id_and_a_missing_one_is_named():
    panel, (X, _) = trained(*cohort()), cohort(seed=1)
    expected, gone = panel.predict(X), panel.features[1]
    pd.testing.assert_series_equal(panel.predict(X.sample(frac=1, axis=1, random_state=0)), expected)
    assert panel.predict(X.to_numpy()).tolist() == panel.predict(X[panel.features]).tolist() == list(expected)
    for lacking in X.drop(columns=gone), X.assign(**{gone: np.nan}):
        with pytest.raises(InputError, match=f"'{gone}'.*fill-missing"):
            panel.predict(lacking)
        at_mean = X.assign(**{gone: cohort()[0][gone].mean()})
        np.testing.assert_allclose(
            panel.predict_proba(lacking, fill_missing=True), panel.predict_proba(at_mean)
        )
    with pytest.raises(InputError, match="several features named"):
        panel.predict(pd.concat([X, X[[gone]]], axis=1))
    with pytest.raises(InputError, match="40 training columns"):
        panel.predict(X.to_numpy()[:, :3])
    with pytest.raises(InputError, match=f"infinity in feature '{gone}'"):
        panel.predict(X.assign(**{gone: np.inf}))


def test_repeated_ids_are_paired_in_order():
    X, y = cohort()
    twins = X.set_axis([f"p{j // 2}" for j in range(40)], axis=1)
    np.testing.assert_allclose(trained(twins, y, 5).predict_proba(twins), trained(X, y, 5).predict_proba(X))


def annotated(X, y, genes):
    features = pd.DataFrame({"gene": genes, "chromosome": None}, X.columns)
    return Dataset(X, pd.Series(y, X.index), pd.DataFrame(index=X.index), features=features)


def test_genes_carry_a_panel_to_another_platform():
    X, y = cohort()
    genes = [f"GENE{j}" for j in range(40)]
    panel = trained(X, y, data=annotated(X, y, genes))
    other = annotated(pd.concat([(X + 1).add_prefix("a"), (X - 1).add_prefix("b")], axis=1), y, genes * 2)
    with pytest.raises(InputError, match="by-gene"):
        panel.predict(other)
    np.testing.assert_allclose(panel.predict_proba(other, by_gene=True), panel.predict_proba(X))
    refit = gpusel.discover(other.X, y, features=panel, data=other, cv=3).panel
    assert refit.features == [side + id for id in panel.features for side in "ab"]


SCALES = {
    "log to linear": (lambda X: X, lambda X: 2**X),
    "linear to log": (lambda X: 2**X, lambda X: X),
    "betas to M": (betas, lambda X: X - 8.5),
    "M to betas": (lambda X: X - 8.5, betas),
    "intensities to ratios": (lambda X: X, lambda X: X - cohort()[0].mean()),
}


@pytest.mark.parametrize("name", SCALES)
@pytest.mark.parametrize("size", [2, 6])
def test_another_scale_is_refused_and_standardising_mends_it(name, size):
    (old, new), (X, y), (later, truth) = SCALES[name], cohort(), cohort(60, 1)
    panel = trained(old(X), y, size)
    with pytest.raises(InputError, match=r"another scale.*--standardize"):
        panel.predict(new(later))
    assert len(panel.predict(new(later), check_scale=False)) == 60
    assert np.mean(panel.predict(new(later), standardize=True) == truth) > 0.75
    with pytest.raises(InputError, match="at least 8 samples"):
        panel.predict(new(later)[:1], standardize=True)


@pytest.mark.parametrize("scale", [lambda X: X, lambda X: 2**X, betas, lambda X: X - 8.5])
@pytest.mark.parametrize(("size", "effect"), [(1, 1.5), (6, 1.5), (3, 6)])
def test_ordinary_samples_are_not_refused(scale, size, effect):
    X, y = cohort(effect=effect)
    panel, (later, truth) = trained(scale(X), y, size), cohort(40, 1, effect)
    batch = 1.3 * (later - later.mean()) + later.mean() + np.random.default_rng(0).normal(0.2, 0.3, 40)
    for part in (
        batch,
        later[truth == "case"],
        later[truth != "case"],
        *(later[i : i + 1] for i in range(40)),
    ):
        assert len(panel.predict(scale(part))) == len(part)


def test_other_features_give_away_a_platform_that_the_markers_hide():
    X, y = cohort(effect=8)
    panel, (later, _) = trained(X, y, 2), cohort(seed=1, effect=8)
    with pytest.raises(InputError, match="another scale"):
        panel.predict(later + 3)
    junk = (0 * later).assign(**later[panel.features])
    assert panel.predict(junk).tolist() == panel.predict(later).tolist()


@pytest.mark.parametrize("classifier", ["lr", "svm", "nb", "knn"])
def test_probabilities_are_calibrated(classifier):
    panel = trained(*cohort(300, 0, 0.8, 0.25), 10, classifier=classifier)
    X, y = cohort(3000, 1, 0.8, 0.25)
    chances = panel.predict_proba(X)["case"]
    bins = (
        pd.DataFrame({"said": chances, "seen": y == "case"})
        .groupby(pd.qcut(chances, 4, duplicates="drop"), observed=True)
        .mean()
    )
    np.testing.assert_allclose(bins["said"], bins["seen"], atol=0.1)
    rare = panel.predict_proba(X, prevalence=0.01)["case"]
    np.testing.assert_allclose(rare / (1 - rare), chances / (1 - chances) * 3 / 99)


def test_a_panel_of_noise_is_not_confident():
    rng = np.random.default_rng(0)
    panel = trained(rng.standard_normal((40, 3000)), np.arange(40) % 2, 20)
    assert np.abs(panel.predict_proba(rng.standard_normal((200, 3000))) - 0.5).mean() < 0.15


def test_validation_agrees_with_plain_counts(tmp_path):
    panel, (X, y) = trained(*cohort(effect=1)), cohort(200, 1, 1, 0.3)
    result = panel.validate(X, y, specificity=0.9, prevalence=0.02)
    case, called, score = y == "case", panel.predict(X) == "case", result.predictions["score"]
    metrics, own = result.summary["metrics"], result.summary["by_class"]["case"]
    hit, miss = called[case].mean(), called[~case].mean()
    false, true, _ = roc_curve(case, score, drop_intermediate=False)
    assert metrics["auc"]["value"] == pytest.approx(roc_auc_score(case, score))
    assert metrics["sensitivity"] == pytest.approx(own["sensitivity"])
    assert own["sensitivity_at_specificity"]["value"] == pytest.approx(true[false <= 0.1 + 1e-9].max())
    assert own["ppv"]["value"] == pytest.approx(0.02 * hit / (0.02 * hit + 0.98 * miss))
    assert own["npv"]["value"] == pytest.approx(0.98 * (1 - miss) / (0.98 * (1 - miss) + 0.02 * (1 - hit)))
    assert all(f["low"] < f["value"] < f["high"] for f in (*metrics.values(), own["ppv"], own["npv"]))
    tripled = panel.validate(pd.concat([X] * 3), np.tile(y, 3), groups=np.tile(X.index, 3))
    assert tripled.summary["metrics"]["accuracy"] == pytest.approx(metrics["accuracy"])
    only_cases = panel.validate(X[case], y[case])
    assert set(only_cases.summary["metrics"]) == {"accuracy", "sensitivity"}
    only_cases.save(tmp_path)
    with pytest.raises(InputError, match="already holds"):
        result.save(tmp_path)
    with pytest.raises(InputError, match="'sick' are not among"):
        panel.validate(X, np.where(case, "sick", "Control"))


def test_a_list_of_markers_is_evaluated_whole_or_refined(tmp_path):
    X, y = cohort()
    listed = ["p20", "p1", "p30", "p4"]
    whole = gpusel.discover(X, y, features=listed, cv=4)
    assert whole.panel.features == whole.ranking.index.tolist() == listed
    curve = gpusel.ifs(X, y, order=listed, cv=4)
    assert whole.summary["nested"]["auc"]["value"] == pytest.approx(curve.loc[4, "auc"])
    (tmp_path / "markers.txt").write_text("\n".join(["probe", *listed]))
    for given in (listed, ",".join(listed), tmp_path / "markers.txt", whole.panel, [20, 1, 30, 4]):
        refined = gpusel.discover(X, y, "anova|ridge", features=given, sizes=[2], cv=3, inner_cv=2)
        assert sorted(refined.panel.features) == ["p1", "p4"]
    with pytest.raises(InputError, match="'TP53'"):
        gpusel.discover(X, y, features=["p1", "TP53"])
