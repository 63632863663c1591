import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpusel.core.errors import InputError
from gpusel.io.reader import read


def format_matrix(ids):
    return "gene\t" + "\t".join(ids) + "\ng1" + "\t0.5" * len(ids) + "\n"


def format_sheet(ids, labels, name="sample"):
    return f"{name}\tstatus\n" + "".join(f"{id}\t{label}\n" for id, label in zip(ids, labels, strict=True))


@pytest.mark.parametrize(
    ("matrix_ids", "sheet_ids"),
    [
        (["GSM1_2001_R01C01", "GSM12_2002_R02C01"], ["GSM1", "GSM12"]),
        (["GSM1_2001_R01C01", "GSM12_2002_R02C01"], ["2001_R01C01", "2002_R02C01"]),
        (["2001_R01C01", "2002_R02C01"], ["idats/2001/2001_R01C01", "idats/2002/2002_R02C01"]),
        (["GSM1", "GSM12"], ["GSM1_liver.CEL.gz", "GSM12_lung.CEL.gz"]),
        (["out/S1.bam", "out/S1_2.bam"], ["S1", "S1_2"]),
        (["X.data.A.1.sorted.bam", "X.data.A.11.sorted.bam"], ["A-1", "A-11"]),
        (["Sample 7", "Sample 17"], ["7", "17"]),
        (["TCGA.AA.0001.01A.11R", "TCGA.AA.0001.11A.01R"], ["TCGA-AA-0001-01", "TCGA-AA-0001-11"]),
        (["TCGA-AA-0001-01A-11R", "TCGA-AA-0001-01B-11R"], ["TCGA-AA-0001-01A", "TCGA-AA-0001-01B"]),
        (["TCGA-AA-0001", "TCGA-AA-0002"], ["TCGA-AA-0001-01A", "TCGA-AA-0002-01A"]),
        (["S1", "S2"], ["S1\u200b", "\u200eS2"]),
    ],
)
def test_ids_match_as_people_write_them(matrix_ids, sheet_ids, load):
    data = load(format_matrix(matrix_ids), format_sheet(sheet_ids[::-1], "ba"))
    assert data.y.to_dict() == dict(zip(matrix_ids, "ab", strict=True))


@pytest.mark.parametrize(
    ("matrix_ids", "sheet_ids", "message"),
    [
        (["S1_L001.bam", "S1_L002.bam", "S2_L001.bam"], ["S1", "S2"], "not one to one"),
        (["S1/S2.bam", "S2/S3.bam"], ["S1", "S2", "S3"], "not one to one"),
        (["S11.bam.x", "S21.bam.x"], ["S1", "S2"], "No id"),
        (["TCGA-AA-0001", "TCGA-AA-0002"], ["TCGA-AA-0001-01", "TCGA-AA-0001-11"], "different values"),
    ],
)
def test_ambiguous_ids_are_refused(matrix_ids, sheet_ids, message, load):
    with pytest.raises(InputError, match=message):
        load(format_matrix(matrix_ids), format_sheet(sheet_ids, "abc"[: len(sheet_ids)]))


def test_row_numbers_do_not_match_parts_of_ids(load):
    with pytest.raises(InputError, match="No id"):
        load(format_matrix(["liver_1", "lung_2"]), ",name,status\n1,x,a\n2,y,b\n")


def test_a_feature_named_in_the_sheet_does_not_hide_decorated_ids(load):
    sheet = "id,status,knockdown\nS1,a,g1\nS2,b,g1\nS3,b,g1\n"
    matrix = format_matrix(["S1.sorted", "S2.sorted", "S3.sorted"]) + "g2\t1\t2\t3\n"
    assert load(matrix, sheet).y.tolist() == ["a", "b", "b"]


def test_an_unlisted_sample_does_not_take_a_similar_row(load):
    data = load(format_matrix(["S1", "S2", "S3_old"]), format_sheet(["S1", "S2", "S3"], "abb"))
    assert data.y.index.tolist() == ["S1", "S2"]


def test_a_patient_row_describes_each_tumour_vial_but_no_normal_tissue(load, caplog):
    ids = ["TCGA-AA-0001-01A", "TCGA-AA-0001-01B", "TCGA-AA-0001-11A", "TCGA-AA-0002-01A"]
    data = load(format_matrix(ids), format_sheet(["TCGA-AA-0002", "TCGA-AA-0001"], "ba", "submitter_id"))
    assert data.y.to_dict() == {ids[0]: "a", ids[1]: "a", ids[3]: "b"}
    assert data.groups.factorize()[0].tolist() == [0, 0, 1]
    assert f"not in the sample sheet: {ids[2]!r}" in caplog.text


def test_repeated_rows_keep_the_values_they_agree_on(load):
    sheet = "id,status,age,drug\ns1,a,61,x\ns1,A,'--,y\ns2,b,70,x\ns3,a,1,x\ns3,b,2,x\n"
    samples = load(format_matrix(["s1", "s2"]), sheet).samples
    assert samples["age"].tolist() == [61, 70]
    assert samples["drug"].isna().tolist() == [True, False]


def test_a_column_of_strains_is_not_a_column_of_animals(load):
    sheet = "id,status,mouse\na,x,WT\nb,y,WT\nc,x,KO\nd,y,KO\n"
    assert load(format_matrix(list("abcd")), sheet).groups is None


@given(
    st.lists(
        st.from_regex(r"[A-C]{1,2}[0-9]{1,2}(_[0-9])?", fullmatch=True), min_size=2, max_size=8, unique=True
    ),
    st.sampled_from(["", "/data/run/", "LFQ intensity "]),
    st.sampled_from([".sorted.bam", "_quant", "Aligned.out.bam", "/abundance.h5"]),
)
def test_decorated_ids_keep_their_labels(tmp_path_factory, ids, prefix, suffix):
    matrix, sheet = (tmp_path_factory.getbasetemp() / name for name in ("decorated.tsv", "labels.tsv"))
    labels = [f"class of {id}" for id in ids]
    matrix.write_text(format_matrix([prefix + id + suffix for id in ids]))
    sheet.write_text(format_sheet(ids[::-1], labels[::-1]))
    assert read(matrix, sheet, "status").y.tolist() == labels


NUMBERS = list(range(1, 21))
SHUFFLED_NUMBERS = np.random.default_rng(0).permutation(NUMBERS).tolist()


def format_numbered_sheet(columns, numbers=SHUFFLED_NUMBERS):
    """The label of each row names the number of its sample."""
    rows = zip(*columns.values(), (f"class {number}" for number in numbers), strict=True)
    return "\n".join(",".join(map(str, row)) for row in [[*columns, "status"], *rows])


@pytest.mark.parametrize(
    ("counter_name", "id_name"),
    [("", "sample_id"), ("X", "patient"), ("Unnamed: 0", "ID"), ("ID", "Sample No."), ("entry", "mouse")],
)
@pytest.mark.parametrize("template", ["{}", "{:03}"])
def test_a_row_counter_loses_to_an_id_column_with_a_typo(counter_name, id_name, template, load):
    ids = [template.format(99 if number == 7 else number) for number in SHUFFLED_NUMBERS]
    data = load(
        format_matrix(list(map(str, NUMBERS))), format_numbered_sheet({counter_name: NUMBERS, id_name: ids})
    )
    assert data.y.to_dict() == {str(number): f"class {number}" for number in NUMBERS if number != 7}


@pytest.mark.parametrize(("first_name", "second_name"), [("", "tube"), ("position", "sample_id")])
def test_columns_that_pair_most_samples_differently_are_refused(first_name, second_name, load):
    columns = {first_name: NUMBERS[::-1], second_name: [99, *SHUFFLED_NUMBERS[1:]]}
    with pytest.raises(InputError, match=f"{second_name!r}.*different orders"):
        load(format_matrix(list(map(str, NUMBERS))), format_numbered_sheet(columns))


@pytest.mark.parametrize(("id_name", "other_name"), [("", "age"), ("id", "tube"), ("sample", "patient_id")])
def test_consecutive_ids_beat_other_integers(id_name, other_name, load):
    sheet = format_numbered_sheet({id_name: NUMBERS, other_name: SHUFFLED_NUMBERS}, NUMBERS)
    assert load(format_matrix(list(map(str, NUMBERS))), sheet).y.tolist() == [f"class {n}" for n in NUMBERS]


@pytest.mark.parametrize(
    ("template", "outlier"),
    [("aln/S{}_sorted.bam", "aln/blank_after_S1_sorted.bam"), ("S{}_T.bam", "S1_N.bam"), ("S{}_T1", "S1_N1")],
)
def test_an_id_with_another_affix_is_left_out(template, outlier, load, caplog):
    ids = [template.format(number) for number in NUMBERS[1:]]
    sheet = format_numbered_sheet({"id": [f"S{number}" for number in SHUFFLED_NUMBERS]})
    assert load(format_matrix([outlier, *ids]), sheet).y.index.tolist() == ids
    assert f"Did not match '{outlier} = S1'" in caplog.text


@pytest.mark.parametrize(
    "affixes",
    [
        [f"_{2000 + number // 8}_R0{number % 8}C01" for number in range(8)],
        [f"_S{number}_L00{1 + number // 7}" for number in range(8)],
        ["_ACGTAC.fq"] * 7 + ["_TTAGGC.fq"],
        ["_tumor.bam"] * 7 + ["_normal.bam"],
        ["_liver.CEL"] * 5 + ["_lung.CEL"] * 3,
    ],
)
def test_affixes_may_vary_within_a_naming_scheme(affixes, load):
    ids, labels = [f"S{number}" for number in range(8)], ["tumor"] * 7 + ["normal"]
    matrix = format_matrix([id + affix for id, affix in zip(ids, affixes, strict=True)])
    assert load(matrix, format_sheet(ids, labels)).y.tolist() == labels


@pytest.mark.parametrize("suffix", ["", "_sorted.bam"])
@pytest.mark.parametrize(
    ("plus", "minus"), [("D1_LPS+", "D1_LPS-"), ("+Dox", "-Dox"), ("CD4+CD8-", "CD4-CD8-")]
)
def test_opposite_signs_do_not_match(plus, minus, suffix, load):
    matrix = format_matrix([id + suffix for id in ("S1", "S2", plus)])
    assert load(matrix, format_sheet(["S1", "S2", minus], "abc")).y.tolist() == ["a", "b"]
    assert load(matrix, format_sheet(["S1", "S2", minus, plus], "abcd")).y.tolist() == ["a", "b", "d"]
