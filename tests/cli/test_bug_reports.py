"""Small files of the kinds that users of other tools have reported, each with its known result."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from gpusel.cli import app

IDS = [f"S{number}" for number in range(1, 7)]
LABELS = ["control"] * 3 + ["case"] * 3
A, B = [1, 2, 3, 7, 8, 10], [4, 5, 4, 5, 4, 6]
RANK = "rank m.txt --samples s.txt --label status"
RUN = "run m.txt --samples s.txt --label status --out out"
TWELVE_IDS = [f"S{number}" for number in range(1, 13)]
TWELVE_LABELS = ["control"] * 6 + ["case"] * 6
BETAS = [0.1, 0.12, 0.14, 0.11, 0.13, 0.15, 0.8, 0.82, 0.84, 0.81, 0.83, 0.85]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_rows(name, *rows):
    Path(name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))


def write_columns(name, columns):
    write_rows(name, columns, *zip(*columns.values(), strict=True))


def write_matrix(ids=IDS):
    write_rows("m.txt", ["gene", *ids], ["A", *A], ["B", *B])


def write_sheet(ids=IDS, labels=LABELS, **columns):
    write_columns("s.txt", {"sample": ids, "status": labels, **columns})


def run_command(command, exit_code=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == exit_code, result.stderr
    return result


def parse_table(result):
    return pd.read_csv(io.StringIO(result.stdout), sep="\t", index_col=0)


def assert_ranked_first(result, feature="A", controls=A[:3], cases=A[3:]):
    table, expected = parse_table(result), stats.ttest_ind(cases, controls)
    assert table.index[0] == feature
    np.testing.assert_allclose(table[["statistic", "p_value"]].iloc[0], list(expected), rtol=1e-9)


@pytest.mark.parametrize("cell", ["'--", ">89", "Not Stated"])
def test_covariate_one_text_cell(cell):
    write_rows("m.txt", ["gene", *TWELVE_IDS], ["A", *BETAS])
    write_sheet(TWELVE_IDS, TWELVE_LABELS, age=[60, 60, 65, 65, 70, 70, 70, 75, 75, 65, 60, cell])
    message = run_command(f"{RANK} --covariates age", exit_code=2).stderr
    assert "covariate 'age'" in message
    assert "samples 'S12'" in message


@pytest.mark.parametrize(
    "template",
    [
        "aligned/{}.bam",
        "{}.sorted.bam",
        "star/{}_Aligned.sortedByCoord.out.bam",
        "star/{}Aligned.sortedByCoord.out.bam",
        "C:\\runs\\{}\\accepted_hits.bam",
        "LFQ intensity {}",
        "{} Razor Intensity",
    ],
)
def test_decorated_sample_names(template):
    write_matrix([template.format(sample) for sample in IDS])
    write_sheet(IDS[::-1], LABELS[::-1])
    result = run_command(RANK)
    assert_ranked_first(result)
    assert "Matched 6 ids" in result.stderr


@pytest.mark.parametrize(
    "template", ["{}_pval", "pval", "{}.Pval", "{} p-value", "{}_detP", "Detection Pval {}", "Detection_P_{}"]
)
def test_detection_p_short_names(template):
    betas, p_values = [0.1, 0.12, 0.14, 0.8, 0.84, 0.2], [0, 0, 0, 0, 0, 0.6]
    header = [name for sample in IDS for name in (sample, template.format(sample))]
    write_rows("m.txt", ["ID_REF", *header], ["cg00000001", *np.column_stack([betas, p_values]).ravel()])
    write_sheet()
    assert_ranked_first(run_command(RANK), "cg00000001", betas[:3], betas[3:5])


def test_ec_number_column():
    write_rows("m.txt", ["gene", *IDS, "EC Number"], ["A", *A, "1.1.1.1"], ["B", *B, "2.7.1.2"])
    write_sheet()
    result = run_command(RANK)
    assert_ranked_first(result)
    assert "'EC Number' are read as annotation" in result.stderr


def test_empty_sample():
    write_rows("m.txt", ["id", *TWELVE_IDS], ["A", *BETAS[:11], ""], ["B", *B, *B[:5], ""])
    write_sheet(TWELVE_IDS, TWELVE_LABELS)
    result = run_command(RUN)
    assert "11 samples (case 5, control 6" in result.stdout
    assert "no values: 'S12'" in result.stderr


def test_epicv2_drop_list():
    write_rows("m.txt", ["id", *IDS], ["cg00000001_TC21", *A], ["cg00000002_BC11", *B])
    write_sheet()
    write_rows("drop.txt", ["cg00000001"], ["cg00000009"])
    assert parse_table(run_command(f"{RANK} --drop drop.txt")).index.tolist() == ["cg00000002_BC11"]
    write_rows("drop.txt", ["cg00000008"], ["cg00000009"])
    assert "Nothing to drop" in run_command(f"{RANK} --drop drop.txt", exit_code=2).stderr


def test_epicv2_predict():
    write_rows("m.txt", ["id", *TWELVE_IDS], ["cg00000001", *BETAS])
    write_sheet(TWELVE_IDS, TWELVE_LABELS)
    run_command(RUN)
    for rows in (
        [["id", "N1", "N2"], ["cg00000001_TC21", 0.12, 0.83]],
        [["id", "cg00000001_TC21"], ["N1", 0.12], ["N2", 0.83]],
    ):
        write_rows("new.txt", *rows)
        result = run_command("predict out new.txt")
        assert parse_table(result)["predicted"].to_dict() == {"N1": "control", "N2": "case"}
        assert "'cg00000001_TC21' for 'cg00000001'" in result.stderr


@pytest.mark.parametrize("name", ["case_submitter_id", "cases.submitter_id", "mouse_id", "animal", None])
def test_gdc_patient_groups(name):
    ids = [f"TCGA-ZZ-000{patient}-{code}A" for code in ("11", "01") for patient in range(1, 5)]
    ids = [f"S{number}" for number in range(8)] if name else ids
    values = [10, 20, 30, 40, 11, 22, 31, 42]
    write_rows("m.txt", ["gene", *ids], ["A", *values])
    columns = {name: ["p1", "p2", "p3", "p4"] * 2} if name else {}
    write_sheet(ids, ["Solid Tissue Normal"] * 4 + ["Primary Tumor"] * 4, **columns)
    actual = parse_table(run_command(RANK)).loc["A", ["statistic", "p_value"]]
    np.testing.assert_allclose(actual, list(stats.ttest_rel(values[4:], values[:4])))


def test_gdc_repeated_rows():
    write_matrix()
    ids, labels = np.repeat([*IDS, "S7"], 2), np.repeat([*LABELS, "case"], 2)
    write_columns("s.txt", {"case_submitter_id": ids, "status": labels, "treatment": ["drug", "ray"] * 7})
    assert_ranked_first(run_command(RANK))


def test_geo_two_descriptions():
    write_matrix()
    write_rows(
        "s.txt",
        ["!Series_title", "Demo"],
        ["!Sample_title", *(f"donor {number} blood" for number in range(6))],
        ["!Sample_geo_accession", *(f"GSM{number}" for number in range(6))],
        ["!Sample_characteristics_ch1", *(f"status: {label}" for label in LABELS[::-1])],
        ["!Sample_description", *["whole blood"] * 6],
        ["!Sample_description", *IDS[::-1]],
        ["!series_matrix_table_begin"],
    )
    assert_ranked_first(run_command(RANK))


@pytest.mark.parametrize(
    ("labels", "mark"),
    [
        ([0, 0, 0, 1, 1, 1], "-9"),
        *((LABELS, mark) for mark in ("'--", "[Unknown]", "[Not Evaluated]", "[Not Applicable]")),
        *((LABELS, mark) for mark in ("[Discrepancy]", "not reported", "Unknown", "missing")),
    ],
)
def test_label_minus_nine_and_label_missing_words(labels, mark):
    ids = [*IDS, "S7", "S8"]
    write_rows("m.txt", ["gene", *ids], ["A", *A, 20, 1], ["B", *B, 30, 31])
    write_sheet(ids, [*labels, mark, mark])
    result = run_command(RANK)
    assert_ranked_first(result)
    assert "no label: 'S7', 'S8'" in result.stderr


@pytest.mark.parametrize(
    ("name", "values"),
    [("label", [0] * 6 + [1] * 6), ("Idx", range(1, 13)), ("X", range(1, 13)), ("Unnamed: 0.1", range(12))],
)
def test_label_recoded_column_and_row_counter_feature(name, values):
    first, second = [5.5, 3.5, 6.5, 2.5, 4.5, 7.5], [1.5, 4.5, 2.5, 5.5, 3.5, 3.5]
    features = {"A": first + first[::-1], "B": second + second[::-1]}
    write_columns("m.txt", {name: values, "SampleID": TWELVE_IDS, "status": TWELVE_LABELS, **features})
    run_command("run m.txt --label status --out out")
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["n_features"] == 2
    assert name not in summary["panel"]


def test_log_cpm_on_logs():
    write_sheet()
    write_rows(
        "m.txt", ["gene", *IDS], ["A", *np.log2(np.array(A) * 20 + 1)], ["B", *np.log2(np.array(B) * 900)]
    )
    assert "logarithms" in run_command(f"{RANK} --preprocess log-cpm", exit_code=2).stderr
    write_rows("m.txt", ["gene", *IDS], ["A", *np.array(A) * 20.5], ["B", *np.array(B) * 900.25])
    assert len(parse_table(run_command(f"{RANK} --preprocess log-cpm"))) == 2


def test_maxquant_peptide_counts():
    ids = [f"LFQ intensity {sample}" for sample in IDS]
    header = ["Protein IDs", "Peptide counts (all)", *ids]
    write_rows("m.txt", header, ["P1;P9", "4;2", *A], ["P2", 3, *B], ["P3", 5, *B[::-1]])
    write_sheet(ids)
    assert_ranked_first(run_command(RANK), "P1;P9")


def test_maxquant_zeros_decoys():
    ids = [f"LFQ intensity {sample}" for sample in IDS]
    write_rows(
        "m.txt",
        ["Protein IDs", *ids, "Reverse", "Potential contaminant"],
        ["P1", 1000, 1100, 0, 2000, 2100, 2200, "", ""],
        ["REV__P2", *A, "+", ""],
        ["CON__P3", *A, "", ""],
        ["P4;CON__P5", *A, "", "+"],
    )
    write_sheet(ids)
    result = run_command(f"{RANK} --preprocess log2")
    assert len(parse_table(result)) == 1
    assert_ranked_first(result, "P1", np.log2([1001, 1101]), np.log2([2001, 2101, 2201]))


@pytest.mark.parametrize("order", [("SampleID", "Assay", "NPX"), ("Assay", "SampleID", "NPX")])
def test_olink_long(order):
    columns = {"SampleID": IDS * 2, "Assay": ["IL6"] * 6 + ["TNF"] * 6, "NPX": np.array(A + B) + 0.5}
    write_columns("m.txt", {name: columns[name] for name in order})
    write_sheet()
    message = run_command(RANK, exit_code=2).stderr
    assert "long form" in message
    assert "pivot" in message


@pytest.mark.parametrize("frequencies", [("0%", "5%"), (0, 0)])
def test_olink_percent_footer_and_olink_wide_ids(frequencies):
    values = [1.1, 2.2, 3.1, 7.2, 8.1, 9.9]
    write_rows(
        "m.txt",
        ["My run", "software 1", "", "", ""],
        ["NPX data", "", "", "", ""],
        ["Panel", *["Olink Demo"] * 4],
        ["Assay", "IL6", "TNF", "Plate ID", "QC Warning"],
        ["Uniprot ID", "P05231", "P01375", "", ""],
        ["OlinkID", "OID00001", "OID00002", "", ""],
        [""] * 5,
        *([*cells, "p1", "Pass"] for cells in zip(IDS, values, B, strict=True)),
        [""] * 5,
        ["LOD", 0.5, 0.6, "", ""],
        ["Missing Data freq.", *frequencies, "", ""],
    )
    write_sheet()
    result = run_command(RANK)
    assert parse_table(result).index.tolist() == ["IL6", "TNF"]
    assert_ranked_first(result, "IL6", values[:3], values[3:])


def test_omiclearn_clinical_columns():
    clinical = {"_age": np.array(A) + 60, "_tau [ng/L]": np.array(A) ** 2, "_memory score": A[::-1]}
    write_columns("m.txt", {"P1": np.array(A, float), "P2": B, **clinical, "_diagnosis": LABELS})
    result = run_command("rank m.txt --label _diagnosis")
    assert parse_table(result).index.tolist() == ["P1", "P2"]
    assert_ranked_first(result, "P1")


@pytest.mark.parametrize(
    ("control", "case", "is_guess"),
    [
        ("CN", "AD", True),
        ("HE", "GC", True),
        ("ALL", "AML", True),
        ("Never smoker", "Current smoker", False),
        ("Living", "Dead", False),
        ("term", "preterm", False),
        ("control", "case", False),
    ],
)
def test_positive_class_cn(control, case, is_guess):
    write_matrix()
    write_sheet(labels=[control] * 3 + [case] * 3)
    result = run_command(RANK)
    assert_ranked_first(result)
    assert f"Comparing {case!r} (3), the positive class, with {control!r} (3)." in result.stderr
    assert ("is a guess" in result.stderr) == is_guess


def test_rank_names_a_chosen_positive_class_and_other_outcomes():
    write_matrix()
    write_sheet(labels=["x"] * 3 + ["y"] * 3, dose=[0.5, 1, 2, 3, 4, 5], site=list("aabbcc"))
    messages = run_command(f"{RANK} --positive x").stderr
    assert "Comparing 'x' (3), the positive class" in messages
    assert "guess" not in messages
    assert "'dose' is continuous" in run_command(f"{RANK} --label dose --method pearson").stderr
    assert "classes 'a' (2), 'b' (2), 'c' (2)" in run_command(f"{RANK} --label site --method anova").stderr


def test_qiime_hash_header():
    write_matrix()
    write_rows("s.txt", ["#SampleID", "status"], ["#q2:types", "categorical"], *zip(IDS, LABELS, strict=True))
    result = run_command(RANK)
    assert_ranked_first(result)
    assert "Left out" not in result.stderr


@pytest.mark.parametrize("first_lines", [[], [["!Checksum", "0a1b"]]])
def test_somascan_adat(first_lines):
    write_rows("m.adat", *first_lines, ["^HEADER"], ["Title", "Demo"], ["^TABLE_BEGIN"], ["S1", 1.0, 4.0])
    message = run_command("rank m.adat --label Group", exit_code=2).stderr
    assert "SomaScan ADAT" in message
    assert "Export a table" in message


def test_tcga_patient_sheet():
    patients = [f"TCGA-ZZ-000{number}" for number in range(6)]
    write_matrix([f"{patient}-01" for patient in patients])
    write_columns("s.txt", {"PATIENT_ID": patients, "status": LABELS})
    result = run_command(RANK)
    assert_ranked_first(result)
    assert "Matched 6 ids" in result.stderr


def test_a_forced_clinical_column_is_a_feature_in_training_and_prediction():
    columns = {"sample": TWELVE_IDS, "status": TWELVE_LABELS, "age": np.array(A + B) + 50, "g1": BETAS}
    write_columns("m.txt", columns)
    run_command("run m.txt --label status --force age --out out")
    assert "age" in json.loads(Path("out/summary.json").read_text())["panel"]
    assert len(parse_table(run_command("predict out m.txt"))) == 12
