import numpy as np
import pytest

from gpusel.core.errors import InputError
from gpusel.io.reader import read

PROBES = [f"cg0000000{at}" for at in range(4)]
MATRIX = "id,s1,s2,s10\n" + "".join(
    f"{probe},{row}\n"
    for probe, row in zip([*PROBES, "rs123"], ["1,2,NA", "3,4,5", "6,7,8", "9,9,9", "0,0,1"], strict=True)
)
ANNOTATIONS = {
    "manifest": "Illumina, Inc.\n[Heading]\nLoci Count,4\n[Assay]\nIlmnID,Name,CHR,UCSC_RefGene_Name\n"
    "{0},{0},1,A;A\n{1},{1},1,A;B\n{2},{2},X,C\n{3},{3},2,\n[Controls]\n1,STAINING,Red,DNP,x,y\n",
    "platform": "^Annotation\n#ID = id\n!platform_table_begin\nID\tGene symbol\tChromosome location\n"
    "{2}\tC\tXq28\n{1}\tA /// B\t1p36///1q21\n{0}\tA\t1p36\n{3}\t---\t2q1\n!platform_table_end\n",
    "table": "symbol,chrom,where,probe\nA,chr1,5,{0}\nA,chr1,6,{1}\nB,chr1,6,{1}\nC,chrX,7,{2}\n"
    "NA,chr2,8,{3}\n",
}


@pytest.fixture(params=ANNOTATIONS)
def annotation(request, saved):
    return saved(ANNOTATIONS[request.param].format(*PROBES), "annotation.txt")


def test_annotation_gives_genes_and_chromosomes(annotation, load):
    features = load(MATRIX, annotation=annotation).features
    assert features.index.tolist() == PROBES
    assert features.fillna("").to_dict("list") == {
        "gene": ["A", "A;B", "C", ""],
        "chromosome": ["1", "1", "X", "2"],
    }


def test_probes_are_dropped_and_then_averaged(annotation, load):
    data = load(MATRIX, annotation=annotation, by_gene=True, drop_chromosomes="chrx,Y")
    assert data.X.to_dict("list") == {"A": [2, 3, 5], "B": [3, 4, 5]}
    assert data.features["chromosome"].tolist() == ["1", "1"]


def test_features_are_dropped_by_list(load, saved):
    table = f'"","probe"\n"1","{PROBES[1]}"\n"2","{PROBES[3]}"\n'
    for drop in (
        PROBES[1::2],
        ", ".join(PROBES[1::2]),
        saved("\n".join(PROBES[1::2]), "a"),
        str(saved(table, "b")),
    ):
        assert load(MATRIX, drop=drop).X.columns.tolist() == PROBES[::2]


def test_only_an_arrays_own_probes_are_controls(load):
    assert load(MATRIX, keep_controls=True).X.shape[1] == 5
    assert load("id,s1\nrs1,0\nrs2,1\nAFFX-BioB-5_at,3\n").X.columns.tolist() == ["rs1", "rs2"]


def test_bad_choices_of_features(load, saved):
    for options, message in [
        ({"by_gene": True}, "annotation"),
        ({"drop_chromosomes": "X"}, "annotation"),
        ({"drop": "absent.txt"}, "neither a file"),
        ({"drop": PROBES}, "No feature"),
        ({"annotation": saved("id,gene\nx,A\n", "a.csv")}, "No id"),
        ({"annotation": saved("id,island\nx,A\n", "b.csv")}, "no column of genes"),
    ]:
        with pytest.raises(InputError, match=message):
            load(MATRIX, **options)


def test_cohorts_merge_on_shared_features(saved):
    matrices = [
        saved("id,a,b\ng1,1,2\ng2,3,4\ng3,5,6\n", "north.csv"),
        saved("id,g3,g1,g4\nc,7,8,0\nd,9,10,0\n", "south.csv"),
    ]
    sheets = [saved("id,status\nb,case\na,well\n", "1.csv"), saved("ID,Status\nc,case\nd,Case\n", "2.csv")]
    together = saved("id,status\nd,case\nc,case\nb,case\na,well\n", "3.csv")
    for samples in (sheets, together):
        data = read(matrices, samples, "status")
        assert data.X.to_dict("list") == {"g1": [1, 2, 8, 10], "g3": [5, 6, 7, 9]}
        assert data.y.to_dict() == {"a": "well", "b": "case", "c": "case", "d": "case"}
        assert data.samples["cohort"].tolist() == ["north", "north", "south", "south"]
    with pytest.raises(InputError, match="shares none"):
        read([matrices[0], saved("id,x\nother,1\n", "east.csv")])


def test_ids_that_cohorts_share_are_told_apart(saved):
    data = read([saved("id,a\ng,1\n", "x.csv"), saved("id,a\ng,2\n", "y.csv")])
    assert data.X.index.tolist() == ["x:a", "y:a"]
    np.testing.assert_array_equal(data.X, [[1], [2]])
