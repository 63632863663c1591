import base64
import hashlib
import html
import io
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedShuffleSplit

import gpusel
from gpusel.report import check_files
from gpusel.report.sources import read_gene_sets, read_network
from gpusel.selectors import Anova
from gpusel.study.panel import Panel

DATA = gpusel.simulate(40, 60, effect=2, n_batches=2)


def study_of(source=DATA, **options):
    given = {"X": source.X, "y": source.y, "data": source, "sizes": [3], "cv": 3} | options
    return gpusel.discover(given.pop("X"), given.pop("y"), **given)


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def wide_sheet():
    rng = np.random.default_rng(0)
    kinds = (
        lambda: rng.normal(size=40),
        lambda: rng.choice(np.array(["a", "b", None, 3], object), 40),
        lambda: np.full(40, np.nan),
        lambda: pd.Timestamp("2020") + pd.to_timedelta(rng.integers(99, size=40), "D"),
        lambda: pd.Categorical(rng.integers(3, size=40)),
        lambda: rng.random(40) < 0.02,
    )
    sheet = pd.DataFrame({f"batch {i}" if i < 6 else i: kinds[i % 6]() for i in range(150)}, DATA.X.index)
    return study_of(replace(DATA, samples=sheet))


def lazy(kind):
    array = (
        pytest.importorskip("dask.array").from_array if kind == "dask" else pytest.importorskip("zarr").array
    )
    return study_of(X=array(DATA.X.to_numpy(), chunks=(40, 16)))


def filtered():
    X = DATA.X.mask(np.random.default_rng(0).random(DATA.X.shape) < 0.05)
    X.iloc[3, 5:] = np.nan
    return study_of(X=X, preprocess="max-sample-missing:0.5,quantile,impute-mean")


STUDIES = {
    "no ids": lambda: study_of(X=DATA.X.to_numpy(), y=(DATA.y == "case").to_numpy(), data=None),
    "integer ids": lambda: study_of(X=pd.DataFrame(DATA.X.to_numpy()), y=np.arange(40) % 2),
    "repeated ids": lambda: study_of(
        X=DATA.X.set_axis(list("ab") * 30, axis=1).set_axis(np.arange(40) // 2),
        y=DATA.y.to_numpy(),
        data=None,
    ),
    "one column": lambda: study_of(X=DATA.X.iloc[:, :1], sizes=[1]),
    "mostly constant": lambda: study_of(X=DATA.X * (np.arange(60) == 0), merge_copies=False),
    "empty panel": lambda: replace(study_of(), panel=Panel([], [])),
    "leave one out": lambda: study_of(cv="loo"),
    "holdout": lambda: study_of(cv=StratifiedShuffleSplit(1, test_size=0.3, random_state=0)),
    "repeats": lambda: study_of(cv=RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)),
    "many classes": lambda: study_of(gpusel.simulate(100, 60, n_classes=25), cv=2, positive="class3"),
    "pairs": lambda: study_of(gpusel.simulate(40, 60, paired=True), permutations=3),
    "candidates": lambda: study_of(method={"a": Anova(), "b": "ttest"}, classifier=["lr", "knn"]),
    "filtered": filtered,
    "wide sheet": wide_sheet,
    "dask": lambda: lazy("dask"),
    "zarr": lambda: lazy("zarr"),
}


@pytest.fixture
def supplied(tmp_path):
    files = {"gene_sets": tmp_path / "sets.gmt", "network": tmp_path / "string.tsv"}
    first, *others = DATA.X.columns
    files["gene_sets"].write_text("\t".join(["<script>set", "", *DATA.markers]) + "\r\n\r\n")
    pairs = "".join(f"{first}\t{other}\t0.9\n{other}\t{first}\t0.9\n" for other in others)
    files["network"].write_text("#node1\tnode2\tcombined_score\n" + pairs)
    return files


@pytest.mark.parametrize("kind", STUDIES)
def test_every_kind_of_study_has_a_report(kind, supplied):
    study = STUDIES[kind]()
    files = study.report(**supplied).files(xlsx=True)
    text = words(files["report.html"].decode())
    assert f"{study.summary['nested']['balanced_accuracy']['value']:.0%} nested balanced accuracy" in text
    assert not re.search(r"\b(nan|None)\b(?! has| of)", text.partition("To repeat")[0])
    assert ("There is no AUC" in text) == (kind == "leave one out")
    assert len((files["panel.tsv"] or b"").splitlines()[1:]) == len(study.panel)


def test_the_users_text_stays_text(supplied):
    ids = ["SEPT2", "=1+1", "<script>x</script>", "$a_$", "007", "<r>&</r>", "基因--\x01", "1E5"]
    X = DATA.X.iloc[:, :8].set_axis(ids, axis=1)
    y = DATA.y.map({"case": "_$x^$", "control": '"><script>'})
    sheet = DATA.samples.rename(columns={"batch": "<script>batch"})
    report = study_of(gpusel.Dataset(X, y, sheet), sizes=[8]).report(**supplied)
    files = report.files(xlsx=True)
    page = files["report.html"].decode()
    assert "<script" not in page
    assert all(name in words(page) for name in ids)
    assert not re.search(r'(src|href)="(?!data:)|url\(|@import', page)
    for image in re.findall(r'base64,([^"]+)', page):
        ElementTree.fromstring(base64.b64decode(image))
    legend = report.figures["components"].axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == ['"><script>', r"_\$x^\$"]
    book = CalamineWorkbook.from_filelike(io.BytesIO(files["tables.xlsx"]))
    rows = book.get_sheet_by_name("panel", load_merged_cells=False).to_python()
    assert {row[0] for row in rows[1:]} >= set(ids) - {"基因--\x01"}
    assert sorted(row[1] for row in rows[1:]) == list(range(1, 9))


def test_files_are_repeatable_and_leave_nothing_stale(tmp_path, supplied):
    study, folder = study_of(), tmp_path / "out"
    study.save(folder, figures=True, xlsx=True, **supplied)
    assert (folder / "figure-network.png").read_bytes().startswith(b"\x89PNG")
    assert ElementTree.parse(folder / "figure-roc.svg").getroot().tag.endswith("svg")
    page = (folder / "report.html").read_text("utf-8")
    assert page == study.report(**supplied).html()
    assert hashlib.sha256(supplied["network"].read_bytes()).hexdigest() in page
    study.save(folder, overwrite=True)
    assert not [path for path in folder.iterdir() if re.match("figure|tables|hubs|enrichment", path.name)]


@pytest.mark.parametrize(
    ("effect", "permutations", "said"),
    [
        (2, 0, "The result beats chance. The interval lies above the 50%"),
        (0, 0, "not shown to beat chance. The interval includes the 50%"),
        (2, 19, "The result beats chance. The whole study was rerun on 19 shuffles of the labels, and none"),
        (2, 5, "Too few shuffles"),
    ],
)
def test_the_verdict_follows_the_numbers(effect, permutations, said):
    study = study_of(gpusel.simulate(40, 60, effect=effect), permutations=permutations)
    assert said in words(study.report().html())


def test_the_printed_recipe_repeats_the_study(tmp_path):
    study = study_of(method={"one": "ttest", "two": ["variance:30", "anova"]}, sizes=range(1, 4), seed=7)
    recipe = tmp_path / "again.toml"
    recipe.write_text(
        html.unescape(re.search(r'<pre id="recipe">(.*?)</pre>', study.report().html(), re.S)[1])
    )
    assert gpusel.discover(DATA.X, DATA.y, recipe=recipe).summary == study.summary


@pytest.mark.parametrize("chromosome", ["Y", "X", "7"])
def test_a_panel_on_the_sex_chromosomes_is_pointed_out(chromosome):
    features = pd.DataFrame({"gene": None, "chromosome": "1"}, DATA.X.columns)
    features.loc[DATA.markers, "chromosome"] = chromosome
    top = study_of(replace(DATA, features=features)).report().html().partition("<h2>")[0]
    assert ("leans on the sex chromosomes" in top) == (chromosome != "7")


@pytest.mark.parametrize(
    ("option", "content", "said"),
    [
        ("gene_sets", "", "no gene set"),
        ("gene_sets", "a\t\tB\nname,description,A\n", "Line 2 "),
        ("network", "", "lacks the columns"),
        ("network", "#node1\tnode2\tcombined_score\nA\tB\thigh\n", "Line 2 "),
        ("network", "#node1\tnode2\tcombined_score\nA\n", "Line 2 "),
        ("network", None, "Cannot read"),
    ],
)
def test_bad_files_are_refused(tmp_path, option, content, said):
    if content is not None:
        (tmp_path / "file").write_text(content)
    with pytest.raises(gpusel.InputError, match=said):
        check_files(**{option: tmp_path / "file"})


def test_importing_gpusel_loads_no_drawing_library():
    code = "import sys, gpusel.report; assert not {'matplotlib', 'jinja2', 'xlsxwriter'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_public_files(public_data):
    folder, other = public_data / "sets/gse5859_sex_batch", public_data / "formats/other"
    gene_sets, network = other / "h.all.v7.0.symbols.gmt", other / "string_interactions.tsv"
    assert len(read_gene_sets(gene_sets)["HALLMARK_HYPOXIA"]) == 200
    assert read_network(network).iloc[0].tolist() == ["C1QB", "VSIG4", 0.967]
    matrix = folder / "matrix.csv.gz"
    data = gpusel.read(matrix, folder / "samples.csv", "label", annotation=folder / "features.csv.gz")
    report = gpusel.discover(data.X, data.y, data=data).report(gene_sets=gene_sets, network=network)
    page = report.html()
    assert "leans on the sex chromosomes" in page.partition("<h2>")[0]
    assert hashlib.sha256(matrix.read_bytes()).hexdigest() in page
    assert len(report.tables["enrichment"]) == 50
