"""The options that commands share."""

from pathlib import Path
from typing import Annotated

import typer

Matrices = Annotated[
    list[Path],
    typer.Argument(
        metavar="MATRIX...",
        help="Delimited text, a GEO series matrix, a GenomeStudio report, GCT, Parquet, .npy, .h5ad, .rds, "
        ".xlsx or a Zarr store. Several are merged on their shared features.",
    ),
]
Samples = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="SHEET",
        help="Sample sheet, joined by id. Not needed if the matrix file has the labels. Repeat it to give "
        "each matrix its own.",
    ),
]
Label = Annotated[str, typer.Option(metavar="COLUMN", help="The outcome's column.")]
Classes = Annotated[
    str | None,
    typer.Option(metavar="A,B=C+D", help="Keep only these classes, merging some: control,PAH=HPAH+IPAH."),
]
Annotation = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        help="Genes and chromosomes: a GEO platform file, an Illumina manifest or a table keyed by feature "
        "id.",
    ),
]
ByGene = Annotated[bool, typer.Option("--by-gene", help="Average the probes of each gene.")]
Drop = Annotated[
    str | None, typer.Option(metavar="FILE|IDS", help="Features to leave out: a file, or ids with commas.")
]
DropChromosomes = Annotated[
    str | None, typer.Option(metavar="X,Y", help="Leave out the features on these chromosomes.")
]
FeatureColumns = Annotated[
    str | None,
    typer.Option(
        metavar="A,B", help="Keep these as features, though they look like sample data, as age does."
    ),
]
KeepControls = Annotated[
    bool, typer.Option("--keep-controls", help="Keep the array's control and genotyping probes, and decoys.")
]
DetectionP = Annotated[
    float, typer.Option(metavar="P", help="Betas with a higher detection p-value become missing.")
]
SamplesIn = Annotated[
    str | None, typer.Option(metavar="rows|columns", help="Where the samples are, if no ids settle it.")
]
Preprocess = Annotated[
    str | None,
    typer.Option(metavar="STEPS", help="Steps to run before the method: max-missing:0.2,impute-knn,m-value."),
]
Groups = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN|none",
        help="Sheet column of patients or pairs, whose rows stay together. By default, one that is named so.",
    ),
]
Covariates = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help="Sheet columns to adjust for: age,sex,batch. Add :number or :category to say how one is read.",
    ),
]
Batch = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Sheet column of batches, to correct with ComBat.")
]
Method = Annotated[
    str, typer.Option(help="A selector, or a chain with how many each keeps: anova:1000,sirrfe.")
]
Positive = Annotated[
    str | None,
    typer.Option(metavar="CLASS", help="The class of cases. By default, the one that is not a control."),
]
Seed = Annotated[int, typer.Option(help="One seed gives one result.")]
DeviceName = Annotated[str, typer.Option("--device", metavar="auto|cpu|cuda", help="Where to compute.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on this Dask cluster: its address, or its scheduler file."),
]
Workers = Annotated[
    str | None,
    typer.Option(metavar="N|all", help="Start a local cluster, with a worker for each GPU or else CPU core."),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a result that is already in the folder.")
]

# The settings of a study are None unless given, so that a recipe can supply them.
Recipe = Annotated[
    str | None, typer.Option(metavar="NAME|FILE", help="Settings from a paper, or a TOML file.")
]
Features = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|IDS",
        help="Use only these markers: ids, genes or a panel.json. Without --method, the list stays whole.",
    ),
]
Force = Annotated[
    str | None,
    typer.Option(metavar="FILE|IDS", help="Markers that go into every panel: ids, genes or a panel.json."),
]
StudyMethod = Annotated[
    str | None,
    typer.Option(
        metavar="STEPS", help="forward-ridge, or a chain: anova:1000,sirrfe. To choose: 'mi|lasso'."
    ),
]
Classifiers = Annotated[
    str | None,
    typer.Option(metavar="NAMES", help="'lr(C=0.1)', or several to choose between: 'lr,svm(C=0.1|1)'."),
]
MaxSize = Annotated[int | None, typer.Option(metavar="K", help="The largest panel to try; 50.")]
SizeRule = Annotated[str | None, typer.Option(metavar="1se|best", help="How the panel size is chosen; 1se.")]
Design = Annotated[
    str | None,
    typer.Option(metavar="DESIGN", help="Outer splits: 10, 10x5, loo, monte-carlo:100, 60/20/20 or cohort."),
]
InnerDesign = Annotated[str | None, typer.Option(metavar="DESIGN", help="The splits that tune; 5.")]
Cohorts = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Sheet column of cohorts, for --cv cohort.")
]
Permutations = Annotated[
    int | None, typer.Option(metavar="N", help="Rerun the study on N label shuffles, for a p-value.")
]
StudySeed = Annotated[int | None, typer.Option(metavar="N", help="One seed gives one result; 0.")]
GeneSets = Annotated[Path | None, typer.Option(metavar="GMT", help="Gene sets to test for enrichment.")]
Network = Annotated[Path | None, typer.Option(metavar="FILE", help="Interactions exported from STRING.")]
Figures = Annotated[bool, typer.Option("--figures", help="Also write each figure as SVG and PNG.")]
Workbook = Annotated[bool, typer.Option("--xlsx", help="Also write the tables as a workbook.")]
