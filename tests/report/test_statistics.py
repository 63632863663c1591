from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import PCA

import gpusel
from gpusel.report.confounding import label_test, score_test
from gpusel.report.enrichment import enrichment_table
from gpusel.report.network import panel_network
from gpusel.selectors import EnRank


def indicators(codes):
    return (codes[:, None] == np.unique(codes)).astype(float)


def test_tests_of_the_label_equal_scipys():
    rng = np.random.default_rng(0)
    codes, batch, age = rng.integers(3, size=90), rng.integers(4, size=90), rng.integers(20, 50, 90)
    counts = pd.crosstab(codes, batch)
    expected = stats.contingency.association(counts), stats.chi2_contingency(counts).pvalue
    assert label_test(indicators(batch), codes) == pytest.approx(expected)
    kruskal = stats.kruskal(*(age[codes == code] for code in range(3)))
    assert label_test(stats.rankdata(age)[:, None], codes)[1] == pytest.approx(kruskal.pvalue)
    fisher = stats.fisher_exact(pd.crosstab(codes % 2, batch % 2))
    assert label_test(indicators(batch % 2), codes % 2)[1] == pytest.approx(fisher.pvalue)


def test_the_score_is_tested_within_classes():
    rng = np.random.default_rng(0)
    codes, batch, score = np.arange(80) % 2, rng.integers(3, size=80), rng.normal(size=(80, 1))
    anova = stats.f_oneway(*(stats.rankdata(score)[batch == b] for b in range(3)))
    assert score_test(indicators(batch), 0 * codes, score)[1] == pytest.approx(anova.pvalue)
    # Both follow the class, and neither follows the other.
    p = [
        score_test(indicators(codes ^ (rng.random(80) < 0.2)), codes, 2 * codes[:, None] + noise)[1]
        for noise in rng.normal(size=(400, 80, 1))
    ]
    assert 0.02 < np.mean(np.array(p) < 0.05) < 0.08


def test_planted_confounders_are_named_and_noise_is_not():
    data, rng = gpusel.simulate(120, 200, n_markers=1, effect=2.5), np.random.default_rng(0)
    marker = data.X[data.markers[0]]
    sheet = data.samples.assign(
        sex=np.where((data.y == "case") ^ (rng.random(120) < 0.15), "F", "M"),
        age=marker - marker.groupby(data.y).transform("mean"),
        noise=rng.normal(size=120),
    )
    study = gpusel.discover(data.X, data.y == "case", sizes=[1], data=replace(data, samples=sheet[::-1]))
    table = study.report().tables["confounding"]
    assert set(table.index) == {"sex", "age", "noise"}
    assert table.index[table["label_q"] < 0.05].tolist() == ["sex"]
    assert table.index[table["score_q"] < 0.05].tolist() == ["age"]


def test_replicates_do_not_strengthen_a_link():
    data = gpusel.simulate(30, 50)
    sheet = data.samples.assign(age=np.random.default_rng(0).normal(size=30))
    ids = pd.RangeIndex(90)
    X, y, tripled = (part.iloc[ids // 3].set_axis(ids) for part in (data.X, data.y, sheet))
    study = gpusel.discover(X, y, sizes=[2], groups=ids // 3, data=gpusel.Dataset(X, y, tripled))
    kruskal = stats.kruskal(*(ages for _, ages in sheet["age"].groupby(data.y)))
    assert study.report().tables["confounding"]["label_p"]["age"] == pytest.approx(kruskal.pvalue)


def test_enrichment_is_fishers_test_with_one_probe_a_gene():
    genes = np.array([f"G{i}" for i in range(300)] + [""] * 50, object)
    sets = {"a": [f"g{i}" for i in range(30)] + ["UNMEASURED"], "b": list(genes[100:140]), "few": ["G1"]}
    table = enrichment_table(genes, [0, 1, 2, 3, 100, 200, 201, 320], sets)
    p = [stats.fisher_exact(t, "greater").pvalue for t in ([[4, 3], [26, 267]], [[1, 6], [39, 254]])]
    assert table.index.tolist() == ["a", "b"]
    assert table["p_value"].tolist() == pytest.approx(p)
    assert table["q_value"].tolist() == pytest.approx(stats.false_discovery_control(p))
    assert table.loc["a", ["measured_genes", "observed", "genes"]].tolist() == [30, 4, "g0;g1;g2;g3"]


def test_enrichment_holds_its_level_for_genes_with_many_probes():
    names, rng = np.array([f"G{i}" for i in range(300)], object), np.random.default_rng(0)
    genes = np.repeat(names, np.where(np.arange(300) < 40, 20, 2))
    sets = {"long": list(names[:20]), "short": list(names[-100:])}
    # Probes enter in pairs of neighbours, as correlated ones do.
    panels = [
        (2 * rng.choice(len(genes) // 2, 15, replace=False)[:, None] + [0, 1]).ravel() for _ in range(300)
    ]
    tables = pd.concat([enrichment_table(genes, list(panel), sets) for panel in panels])
    assert ((tables["p_value"] < 0.05).groupby("gene_set").mean() <= 0.07).all()
    by_genes = stats.hypergeom.sf(tables["observed"]["long"] - 1, 300, 20, 15)
    assert np.mean(by_genes < 0.05) > 0.5


def test_hubs_are_the_best_connected_genes_of_the_panel():
    pairs = [("A", "B"), ("A", "C"), ("A", "X"), ("B", "C"), ("X", "Y"), ("X", "Z")]
    edges = pd.DataFrame(pairs, columns=["first", "second"]).assign(score=0.9)
    kept, genes = panel_network(edges, ["a", "B;C", "D"])
    assert len(kept) == 4
    assert genes.iloc[:, :3].to_numpy().tolist() == [[3, 2, True], [2, 2, False], [2, 2, False]]


@pytest.mark.parametrize("width", [20, 300])
def test_panel_and_quality_tables_describe_the_preprocessed_values(width):
    data = gpusel.simulate(45, width, n_markers=1, effect=3, correlation=0.5)
    betas = data.X.astype(float).assign(twin=(1 - data.X[data.markers[0]]) * np.linspace(0.995, 1, 45))
    study = gpusel.discover(betas, data.y, preprocess="m-value", sizes=[1], cv=3)
    tables, X = study.report().tables, np.log2(betas / (1 - betas))
    cases, controls = X[data.y == "case"], X[data.y != "case"]
    for feature, row in tables["panel"].iterrows():
        t = stats.ttest_ind(cases[feature], controls[feature]).statistic
        assert row["effect"] == pytest.approx(t * (1 / len(cases) + 1 / len(controls)) ** 0.5)
        assert row["direction"] == ("higher in case" if t > 0 else "lower in case")
        assert row["frequency"] == study.stability["frequency"][feature]
        r = X.drop(columns=study.panel.features).corrwith(X[feature])
        close = r[r.abs() >= 0.8].sort_values(key=abs, ascending=False)[:3]
        assert row["stand_ins"] == "; ".join(f"{name} r = {value:.2f}" for name, value in close.items())
    assert tables["panel"]["stand_ins"].any()
    expected = PCA(2, svd_solver="full").fit_transform(X)
    np.testing.assert_allclose(tables["quality"][["pc1", "pc2"]].abs(), np.abs(expected), atol=1e-6)


def test_the_curves_enclose_the_reported_areas():
    data = gpusel.simulate(61, 100, effect=0.7, missing_rate=0.05)
    study = gpusel.discover(data.X, data.y, sizes=[4], cv=4)
    report = study.report()
    for name, metric in ("roc", "auc"), ("precision-recall", "average_precision"):
        x, y = report.figures[name].axes[0].lines[0].get_data()
        assert abs(np.trapezoid(y, x)) == pytest.approx(study.summary["nested"][metric]["value"])
    np.testing.assert_allclose(report.tables["quality"]["missing_rate"], data.X.isna().mean(axis=1))


def test_the_overlap_is_enranks_own():
    data = gpusel.simulate(40, 100)
    selector = EnRank(rankers=["ttest", "variance"], classifiers=["lr"], top=20, cv=2)
    figure = gpusel.discover(data.X, data.y, selector, sizes=[3], cv=2).report().figures["overlap"]
    shown = [int(text.get_text()) for text in figure.axes[0].texts]
    assert shown == selector.fit(data.X, data.y).overlaps_.ravel().tolist()
