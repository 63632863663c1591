"""Labels that resemble missing values or typing errors."""

import pytest

from gpusel.core.errors import InputError


@pytest.fixture
def read_labels(load):
    def read_labels(labels, **options):
        ids = [f"s{index}" for index in range(len(labels))]
        matrix = f"gene,{','.join(ids)}\ng1{',0.5' * len(ids)}\n"
        sheet = "id,status\n" + "".join(f"{id},{label}\n" for id, label in zip(ids, labels, strict=True))
        return load(matrix, sheet, **options).y.tolist()

    return read_labels


@pytest.mark.parametrize(
    "labels", [["-", "1+", "2+", "3+"] * 2, ["0", "1", "2", "3+"] * 2, ["1", "2", "ctrl"] * 2]
)
def test_graded_classes_are_kept(labels, read_labels):
    assert read_labels(labels) == labels


def test_the_notice_of_missing_marks_gives_the_remedy(read_labels, caplog):
    labels = ["-", "a", "b", "null"]
    assert read_labels(labels) == ["a", "b"]
    assert "To keep '-' as a class, name it in --classes" in caplog.text
    assert read_labels(labels, classes="-,a,b") == ["-", "a", "b"]


@pytest.mark.parametrize("classes", ["null,WT", ["WT", "NULL"], {"ko": "null", "wt": "WT"}])
def test_a_class_that_is_always_missing_must_be_renamed(classes, read_labels):
    with pytest.raises(InputError, match=r"'null', which is always read as missing. Rename"):
        read_labels(["null", "WT"] * 2, classes=classes)


@pytest.mark.parametrize(
    ("classes", "stray"),
    [("01", ["1?"]), ("01", ["1*", "1*"]), ("01", ["O"]), (["case", "ctrl"], ["case?", "case."])],
)
def test_a_stray_label_is_refused(classes, stray, read_labels):
    labels = [*classes] * 3
    with pytest.raises(InputError, match=r"stray text.*'s6'"):
        read_labels(labels + stray)
    assert read_labels(labels + stray, classes=list(classes)) == labels
