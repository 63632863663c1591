import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.core.errors import InputError


@pytest.fixture
def read_sheet_columns(load):
    def read_sheet_columns(classes=None, **columns):
        sheet = pd.DataFrame(columns).rename(index=lambda row: f"s{row}").rename_axis("id")
        matrix = f"gene,{','.join(sheet.index)}\ng1{',0.5' * len(sheet)}\n"
        return load(matrix, sheet.to_csv(), classes=classes)

    return read_sheet_columns


@pytest.mark.parametrize("labels", [["a", "b"], [0, 1], [1, 2], [-1, 1]])
@pytest.mark.parametrize(
    "mark",
    [
        "-",
        "-9",
        "-666",
        "-999.0",
        "UNK",
        "(missing)",
        "Unknown/Other",
        "N/A (not collected)",
        "Indeterminate",
        "not_available",
        "[Not Reported]",
        "#REF!",
        "NA\u200b",
    ],
)
def test_a_missing_mark_is_no_class(labels, mark, read_sheet_columns):
    assert read_sheet_columns(status=[*labels, mark, *labels]).y.tolist() == labels * 2


@pytest.mark.parametrize(
    "labels",
    [
        ["+", "-", "++"],
        ["None", "mild", "severe"],
        ["ND", "T2D"],
        ["ND", "IGT", "T2D"],
        [-9, -3, 4],
        [35, 99, 60],
        ["-", "treated"],
    ],
)
def test_similar_values_are_not_missing(labels, read_sheet_columns):
    assert read_sheet_columns(status=labels).y.tolist() == labels


def test_classes_can_request_a_mark(read_sheet_columns):
    labels = ["lung", "Unknown", "colon"]
    assert read_sheet_columns("lung,cup=unknown", status=labels).y.tolist() == ["lung", "cup"]


def test_invisible_characters_make_no_class(read_sheet_columns):
    labels = ["case", "case\u200b", "\ufeffcontrol", "control\xa0", "con\xadtrol"]
    assert read_sheet_columns(status=labels).y.tolist() == ["case"] * 2 + ["control"] * 3


def test_one_word_does_not_make_classes_of_a_quantity(read_sheet_columns):
    with pytest.raises(InputError, match=r"'>89' for the samples 's8'"):
        read_sheet_columns(status=[*range(60, 68), ">89"])


def test_missing_marks_leave_a_sheet_column_numeric(read_sheet_columns):
    samples = read_sheet_columns(
        status=list("ababa"), age=[61, "'--", "unknown", -666, 70], smoking=["y", "n", "Unknown", "'--", "y"]
    ).samples
    np.testing.assert_array_equal(samples["age"], [61, np.nan, np.nan, np.nan, 70])
    assert samples["smoking"].fillna("").tolist() == ["y", "n", "Unknown", "", "y"]


def test_unknown_patients_are_not_one_group(read_sheet_columns):
    groups = read_sheet_columns(status=list("ababab"), patient=[1, 1, "unknown", "unknown", 99, 99]).groups
    assert groups.factorize()[0].tolist() == [0, 0, 1, 2, 3, 3]


def test_a_covariate_with_stray_text_is_refused_unless_declared_categorical():
    X, y = np.random.default_rng(0).random((24, 3)), np.arange(24) % 2
    weights = pd.Series([*np.repeat([60, 70, 80], 7), "heavy", "heavy", "heavy"], name="mass")
    with pytest.raises(InputError, match=r"'mass' holds numbers, but also 'heavy', for samples '21'"):
        gpusel.rank(X, y, covariates=weights)
    expected = gpusel.rank(X, y, covariates=pd.Series(np.repeat(list("abcd"), [7, 7, 7, 3])))
    pd.testing.assert_frame_equal(
        gpusel.rank(X, y, covariates=weights.astype(str).astype("category")), expected
    )


def test_a_few_distinct_ages_are_a_quantity():
    X, y = np.random.default_rng(0).random((24, 3)), np.arange(24) % 2
    ages = pd.Series(np.repeat([60, 65, 80], 8), name="age")
    pd.testing.assert_frame_equal(
        gpusel.rank(X, y, covariates=ages), gpusel.rank(X, y, covariates=ages * 1.0)
    )
