from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.study.settings import RECIPES, Settings, recipe_text
from samples import classes

FORMAT_1 = Path(__file__).parent / "data" / "recipe_format_1.toml"


def lighter(name, folder, *edits):
    """The recipe as a user would edit it for a quick run."""
    text = recipe_text(name)
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    (folder / "recipe.toml").write_text(text)
    return folder / "recipe.toml"


@pytest.mark.parametrize(
    ("name", "data_set", "edits", "least"),
    [
        ("enrank", "alon_colon", [], 0.7),
        ("sirrfe", "khan_srbct", [("splits=100", "splits=4"), ("= 500", "= 40")], 0.9),
        ("mcfs", "alon_colon", [('"mcfs"', '"mcfs(n_projections=200)"'), ("= 1000", "= 40")], 0.65),
        ("methylome", "meth_tcga_kirp_27k", [], 0.75),
        ("drpt", "golub_leukemia", [("=100, min_count=32", "=20, min_count=6")], 0.7),
    ],
)
def test_each_recipe_runs_on_public_data(name, data_set, edits, least, public_data, tmp_path):
    folder = public_data / "sets" / data_set
    data = gpusel.read(folder / "matrix.csv.gz", folder / "samples.csv", "label")
    study = gpusel.discover(
        data.X, data.y, recipe=lighter(name, tmp_path, *edits), cv=3, inner_cv=2, max_size=20
    )
    assert study.summary["nested"]["balanced_accuracy"]["value"] >= least


@pytest.mark.parametrize("name", RECIPES)
def test_a_printed_recipe_reads_as_the_built_in_one(name, tmp_path):
    assert Settings.of(lighter(name, tmp_path)) == Settings.of(name.upper()) != Settings()


def test_a_stored_recipe_sets_everything_and_arguments_override_it():
    X, y = classes(40, 100)
    settings = {"preprocess": "log2", "classifier": ["svm(C=0.1)", "lr"], "inner_cv": 2, "size_rule": "best"}
    study = gpusel.discover(X, y, recipe=FORMAT_1, cv=3)
    expected = gpusel.discover(X, y, "anova:30,ridge", cv=3, sizes=[2, 4], permutations=2, seed=5, **settings)
    assert all(study.summary[key] == expected.summary[key] for key in ("nested", "panel", "permutation"))
    assert gpusel.discover(X, y, recipe=FORMAT_1, max_size=3).curves.loc["nested"].index.tolist() == [1, 2, 3]


def test_the_apparent_figure_follows_the_papers_protocol():
    X, y = classes(40, 100)
    study = gpusel.discover(X, y, recipe=FORMAT_1, classifier="lr")
    curve = gpusel.ifs(np.log2(X + 1), y, order=study.ranking.index[:9], classifier="lr", cv="loo")
    pd.testing.assert_frame_equal(study.curves.loc["apparent"], curve)
    assert study.summary["apparent_size"] == curve["accuracy"].idxmax()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('metod = "anova"', "'metod'.*Did you mean 'method'"),
        ("method = anova", "not valid TOML"),
        ("method = 3", "method must be"),
        ("max_size = 2.5", "max_size must be"),
        ('sizes = "many"', "panel size must be"),
        ('cv = "bootstrap"', "Unknown cv"),
        ('standardize = "no"', "true or false"),
        ('classifier = "svm(cost=2)"', "no setting 'cost'"),
        ('apparent_metric = "f1"', "must be one of"),
        ('apparent_cv = "loo"\napparent_metric = "auc"', "give no auc"),
        ("format = 2", "format 2"),
        ('preprocess = "class-means-any-below:128"', "scale of the data"),
    ],
)
def test_a_bad_recipe_is_explained(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.discover(*classes(), recipe=tmp_path / "mine.toml")


def test_recipes_that_are_absent_or_do_not_suit_the_data():
    X, y = classes()
    for recipe, message in (
        ("enrank", "chi2 needs non-negative"),
        ("enrnk", "Did you mean"),
        ("no.toml", "Cannot read"),
    ):
        with pytest.raises(gpusel.InputError, match=message):
            gpusel.discover(X - 25, y, recipe=recipe)
