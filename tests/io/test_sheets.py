import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpusel.core.errors import InputError
from gpusel.io.formats import read_sheet
from gpusel.io.simulation import simulate

SHEET = "age,id,status\n50,s10,case\n61,s1,control\n72,s2,case\n"
FIVE = "probe,a,b,c,d,e\ng1,1,2,3,4,5\n"


def five(**columns):
    rows = zip("abcde", *columns.values(), strict=True)
    return "\n".join("\t".join(map(str, row)) for row in [("id", *columns), *rows])


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET.replace(",", " ; "),
        SHEET.replace("status", "Status")
        .replace("s2,case", "s2, Case")
        .replace("s1,", "S1,")
        .replace("Case", "case"),
        "Cohort A, 2020\n\n" + SHEET.replace("\n", ",\n,,,\n"),
        '"status"\n"s10" "case"\n"s1" "control"\n"s2" "case"\n',
        "#SampleID\tstatus\ns10\tcase\ns1\tcontrol\ns2\tcase\n",
        'id,note,status\ns10,"two\nlines, quoted",case\ns1,,control\ns2,,case\n',
        "[Header],,\nDate,today,\n[Data],,\nSample_Name,Well,status\ns10,A1,case\ns1,B1,control\ns2,C1,case\n",
    ],
)
def test_sheets_as_people_save_them(sheet, load):
    assert load(sheet=sheet).y.to_dict() == {"s1": "control", "s2": "case", "s10": "case"}


def test_samples_that_are_left_out_are_named(load, caplog):
    assert load(sheet="id,status\ns1,case\ns2,\ns3,case\n").X.index.tolist() == ["s1"]
    assert all(text in caplog.text for text in ("sheet: 's10'", "matrix: 's3'", "label: 's2'"))


def test_ids_that_r_or_a_spreadsheet_changed_match_if_one_to_one(load, caplog):
    matrix = "probe,A.1,X2_b,007\ng,1,2,3\n"
    assert load(matrix, "id,status\n2_b,y\n7,z\nA-1,x\n").y.to_dict() == {"A.1": "x", "X2_b": "y", "007": "z"}
    assert "Matched 3 ids" in caplog.text
    with pytest.raises(InputError, match=r"'A\.1'.*'A-1', 'A\+1'.*one to one"):
        load(matrix, "id,status\n2_b,y\nA-1,z\nA+1,x\n")


def test_sentrix_id_and_position_make_an_id(load):
    sheet = "[Data]\nSample_Name,status,Sentrix_ID,Sentrix_Position\nx,a,2001,R02C01\ny,b,2001,R01C01\n"
    assert load("id,2001_R01C01,2001_R02C01\ncg1,1,2\n", sheet).y.tolist() == ["b", "a"]


def test_numbered_features_do_not_pass_for_samples(load):
    matrix = "entrez,s1,s2,s10\n" + "".join(f"{gene},1,2,3\n" for gene in range(100))
    assert load(matrix, SHEET + "9,s11,case\n").X.shape == (3, 100)


def test_an_ambiguous_orientation_must_be_given(load):
    matrix, sheet = "id,1,2\n1,5,6\n2,7,8\n", "id,status\n1,a\n2,b\n"
    with pytest.raises(InputError, match="--samples-in"):
        load(matrix, sheet)
    assert load(matrix, sheet, samples_in="rows").X.loc["1"].tolist() == [5, 6]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"label": "group"}, r"no column 'group' in .*sheet\.csv.*'status'"),
        ({"label": "control"}, "no column 'control'"),
        ({"sheet": None}, "Give a sample sheet"),
        ({"sheet": "id,status\nx,case\n"}, "No id"),
        ({"sheet": SHEET + "3,s2,control\n"}, "repeats .*'s2'"),
        ({"sheet": SHEET + "s3,control\n"}, "line 5"),
        ({"sheet": SHEET.replace("s1,", 's1,"')}, "line 3 opens a quote"),
        ({"sheet": "id,status,status\ns1,a,b\ns2,b,b\n"}, "several columns"),
        ({"sheet": "a,b,status\ns1,s2,x\ns2,s1,y\n"}, "'a' and 'b' both match"),
        ({"classes": "case,contrl"}, "no class 'contrl'.*'control'"),
        ({"classes": ["case"]}, "at least two"),
        ({"classes": "case,all=case+control"}, "twice"),
    ],
)
def test_bad_sheets_name_their_fault(fault, message, load):
    with pytest.raises(InputError, match=message):
        load(**fault)


def test_labels_that_differ_in_case_are_one_class(load):
    assert (
        load(FIVE, five(status=["Case", "case ", "case", "None", "none"])).y.tolist()
        == ["case"] * 3 + ["None"] * 2
    )


def test_numeric_labels_stay_numbers(load):
    assert load(FIVE, five(status=["1,5", "2", "NA", "0,25", "-"])).y.to_dict() == {
        "a": 1.5,
        "b": 2,
        "d": 0.25,
    }
    y = load(FIVE, five(status=[0, "1.0", 2, 1, ""]), classes=[0, 1]).y
    assert (y.dtype, y.tolist()) == (np.int64, [0, 1, 1])


@pytest.mark.parametrize(
    "classes", ["control, PAH = hpah + IPAH", {"control": "control", "PAH": ["HPAH", "IPAH"]}]
)
def test_classes_are_kept_and_merged(classes, load):
    data = load(FIVE, five(status=["HPAH", "control", "other", "IPAH", "control"]), classes=classes)
    assert data.y.to_dict() == {"a": "PAH", "b": "control", "d": "PAH", "e": "control"}
    assert data.X["g1"].tolist() == [1, 2, 4, 5]


def test_class_names_may_hold_commas_and_plus_signs(load):
    data = load(FIVE, five(status=["ER+", "ER-", "M, LPS", "M", "ER+"]), classes="M, LPS,x=ER++ER-")
    assert data.y.tolist() == ["x", "x", "M, LPS", "x"]


def test_a_subject_column_with_repeats_becomes_groups(load):
    data = load(FIVE, five(status="xyxyx", **{"Patient ID": ["p1", "P1", "", "", "p2"]}))
    assert data.groups.factorize()[0].tolist() == [0, 0, 1, 2, 3]
    assert data.X.attrs == data.y.attrs == {"groups": {"column": "Patient ID", "of": data.groups.to_dict()}}
    assert (
        load(FIVE, five(status="xyxyx", subject=[1, 2, 3, 4, 5], pair=[1, 1, 2, 2, 3])).groups.name == "pair"
    )
    for column in ({"patient": [1, 2, 3, 4, 5]}, {"patient_age": [5, 5, 6, 6, 7]}, {"patient": "ynyny"}):
        assert load(FIVE, five(status="xyxyx", **column)).groups is None


def test_simulated_pairs_are_groups():
    assert simulate(8, 5, paired=True).y.attrs["groups"]["of"]["s2"] == "subject1"
    assert simulate(8, 5).groups is None


@pytest.mark.parametrize("labels", ["AML ALL AML", "AML\tALL\tAML"])
def test_cls_follows_the_matrix(labels, load, saved):
    y = load(sheet=saved(f"3 2 1\n# ALL AML\n{labels}\n", "s.cls"), label="label").y
    assert y.to_dict() == {"s1": "AML", "s2": "ALL", "s10": "AML"}


@pytest.mark.parametrize(
    "content", ["", "3 2 1\n# a b\n0 1\n", "4 2 1\n# a b\n0 1 0 1\n", "3 2 1\n# a b\n2 1 1\n"]
)
def test_bad_cls(content, load, saved):
    with pytest.raises(InputError, match=r"s\.cls"):
        load(sheet=saved(content, "s.cls"), label="label")


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30).map(sorted), st.sampled_from([" ", "\t", "\n"]))
def test_cls_codes_name_their_classes(tmp_path_factory, codes, gap):
    path = tmp_path_factory.getbasetemp() / "codes.cls"
    path.write_text(f"{len(codes)} 4 1\n#a b c d\n{gap.join(map(str, codes))}")
    assert read_sheet(path, None).table["label"].tolist() == ["abcd"[code] for code in codes]
