import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gpusel
from gpusel.core.outcome import as_outcome
from gpusel.selectors import TTest
from samples import classes


def as_dask(X):
    return pytest.importorskip("dask.array").from_array(X, chunks=(7, 16))


def as_zarr(X):
    return pytest.importorskip("zarr").array(X, chunks=(7, 16))


def as_anndata(X):
    return pytest.importorskip("anndata").AnnData(scipy.sparse.csr_matrix(X))


KINDS = {
    "column-major": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "big-endian": lambda X: X.astype(">f8"),
    "integers": lambda X: X.astype(np.int16),
    "lists": lambda X: X.tolist(),
    "frame": pd.DataFrame,
    "mixed frame": lambda X: pd.DataFrame(X).astype({3: "Int64", 5: "float32"}),
    "polars": lambda X: pytest.importorskip("polars").DataFrame(X),
    "sparse": scipy.sparse.csr_array,
    "dask": as_dask,
    "zarr": as_zarr,
    "anndata": as_anndata,
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_matrix_gives_one_result(kind, device):
    X, y = classes()
    X = np.round(10 * X)
    settings = {"method": "anova:20,ridge", "cv": 3, "max_size": 5, "device": device}
    found, expected = gpusel.discover(KINDS[kind](X), y, **settings), gpusel.discover(X, y, **settings)
    assert found.panel.columns == expected.panel.columns
    np.testing.assert_allclose(found.predictions["score"], expected.predictions["score"], atol=1e-6)
    curves = [gpusel.ifs(A, y, order=[9, 2, 4], device=device) for A in (KINDS[kind](X), X)]
    pd.testing.assert_frame_equal(*curves)


def test_inputs_are_left_as_they_were(device):
    X, y = classes(missing=0.05)
    before = X.copy()
    gpusel.discover(X, y, "sirrfe", cv=3, max_size=3, device=device)
    np.testing.assert_array_equal(X, before)
    assert X.flags.writeable


def test_masked_values_are_missing():
    X, y = classes(missing=0.1)
    masked = np.ma.masked_equal(np.nan_to_num(X, nan=-999), -999)
    pd.testing.assert_frame_equal(gpusel.rank(masked, y), gpusel.rank(X, y))


@pytest.mark.parametrize("method", ["ttest", "variance", "ridge", "lasso", "sirrfe"])
@pytest.mark.parametrize("groups", [None, np.arange(40) % 20], ids=["rows", "pairs"])
def test_an_infinity_is_named(method, groups, device):
    X, _ = classes()
    X[3, 17] = -np.inf
    with pytest.raises(gpusel.InputError, match=r"infinite .* feature 'g17'"):
        gpusel.rank(
            pd.DataFrame(X).add_prefix("g"), np.arange(40) // 20, method, groups=groups, device=device
        )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X.T, y), "pass X.T"),
        (lambda X, y: (X, y[:-1]), "each of the 40 rows"),
        (lambda X, y: (X, y.where(y.index != "s4")), "missing .* 's4'"),
        (lambda X, y: (X, y[::-1]), "another order"),
        (lambda X, y: (X, y[::-1].rename({"s0": "S0"})), "another order"),
        (lambda X, y: (X, [np.nan, "a"] + ["a", "b"] * 19), "missing .* 's0'"),
        (lambda X, y: (X.assign(day=pd.date_range("2020", periods=40)), y), "'day'"),
        (lambda X, y: (X.assign(site="north").to_numpy(), y), "north"),
        (lambda X, y: (gpusel.simulate(4, 4), y), "pass its X"),
        (lambda X, y: (X, y * 0), "only one class"),
        (lambda X, y: (X.assign(site="north"), y), "'site'"),
    ],
)
def test_bad_inputs_name_their_cause(spoil, message):
    X, y = classes()
    ids = [f"s{i}" for i in range(40)]
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.rank(*spoil(pd.DataFrame(X, ids), pd.Series(y, ids)))


@pytest.mark.parametrize(
    ("case", "control"),
    [
        ("case", "control"),
        ("HNSCC", "Healthy donor"),
        ("cancer", "normal"),
        ("KO", "wild-type"),
        ("responder", "non-responder"),
        ("ER+", "ER-"),
        ("AML", "ALL"),
        ("non-small cell lung cancer", "normal"),
        ("HER2-negative", "normal"),
        ("AD", "HealthyControl"),
        ("AD", "CTL"),
        ("Cancer", "noncancerous"),
        ("infected", "uninfected"),
        ("unhealthy", "healthy"),
        ("yes", "no"),
        (1, 0),
        (1, -1),
        (True, False),
    ],
)
def test_the_positive_class_is_not_the_control(case, control):
    labels = np.array([control, case, case, control])
    outcome = as_outcome(labels, labels)
    assert outcome.classes[outcome.positive] == case
    assert as_outcome(labels, labels, positive=str(control)).positive == 1 - outcome.positive


def test_ages_are_a_quantity():
    X, ages = classes()[0], np.r_[50:62, np.arange(28) % 7 + 50]
    pd.testing.assert_frame_equal(gpusel.rank(X, ages, "ridge"), gpusel.rank(X, ages + 0.5, "ridge"))


@pytest.mark.parametrize("ids", [["a", "b", np.nan] * 20, range(100, 160)], ids=["symbols", "numbers"])
def test_any_feature_ids_can_be_fitted_and_must_then_match(ids):
    X, y = classes()
    frame = pd.DataFrame(X, columns=ids)
    selector = TTest(k=3).fit(frame, y)
    np.testing.assert_array_equal(selector.transform(frame), TTest(k=3).fit_transform(X, y))
    with pytest.raises(gpusel.InputError, match="same order"):
        selector.transform(frame.iloc[:, ::-1])


def test_untestable_features_never_enter_a_panel():
    X, y = classes(p=6)
    X[:, 2:] = 1
    assert sorted(gpusel.discover(X, y, sizes=[5]).panel.columns) == [0, 1]
    with pytest.raises(gpusel.InputError, match="No feature is left"):
        gpusel.discover(X[:, 2:], y)
