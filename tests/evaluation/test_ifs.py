import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import LeaveOneOut, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import gpusel
from samples import classes

SVM = StandardScaler(), SVC(kernel="linear", class_weight="balanced")


def test_a_method_ranks_afresh_in_each_fold(device):
    X, y = classes(50, 300)
    curve = gpusel.ifs(X, y, "anova", classifier="svm", sizes=[3, 10, 40], cv=5, seed=3, device=device)
    folds = StratifiedKFold(5, shuffle=True, random_state=3)
    for size in curve.index:
        predicted = cross_val_predict(make_pipeline(SelectKBest(k=size), *SVM), X, y, cv=folds)
        assert curve.loc[size, "accuracy"] == np.mean(predicted == y)


def test_a_fixed_order_gets_every_size_and_leave_one_out_no_auc(device):
    X, y = classes(30, 20)
    X, order = pd.DataFrame(X).add_prefix("g"), ["g5", "g0", "g13", "g2"]
    curve = gpusel.ifs(X, y, order=order, classifier="svm", cv="loo", device=device)
    assert curve.index.tolist() == [1, 2, 3, 4]
    assert curve["auc"].isna().all()
    for size in curve.index:
        predicted = cross_val_predict(make_pipeline(*SVM), X[order[:size]], y, cv=LeaveOneOut())
        assert curve.loc[size, "accuracy"] == np.mean(predicted == y)
    pd.testing.assert_frame_equal(curve, gpusel.ifs(X, y, order=[5, 0, 13, 2], classifier="svm", cv="loo"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": ["g1", "TP53"]}, "does not have: 'TP53'"),
        ({"order": ["g1", "g1"]}, "repeated: 'g1'"),
        ({"order": ["g1"], "method": "anova"}, "not both"),
        ({"sizes": [0, 5]}, "at least 1"),
        ({"sizes": [500]}, "at most 60"),
        ({"positive": "tumour"}, "not among the classes"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    X, y = classes()
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.ifs(pd.DataFrame(X).add_prefix("g"), y, **settings)
