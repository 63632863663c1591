"""Each command parses its options, calls the API and prints."""

from contextlib import ExitStack
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

import typer

import gpusel
from gpusel.cli.cluster import cluster
from gpusel.cli.examples import bias, demo
from gpusel.cli.options import (
    Annotation,
    Batch,
    ByGene,
    Classes,
    Classifiers,
    Cohorts,
    Covariates,
    Design,
    DetectionP,
    DeviceName,
    Drop,
    DropChromosomes,
    FeatureColumns,
    Features,
    Figures,
    Force,
    GeneSets,
    Groups,
    InnerDesign,
    KeepControls,
    Label,
    Matrices,
    MaxSize,
    Method,
    Network,
    Overwrite,
    Permutations,
    Positive,
    Preprocess,
    Recipe,
    Samples,
    SamplesIn,
    Scheduler,
    Seed,
    SizeRule,
    StudyMethod,
    StudySeed,
    Workbook,
    Workers,
)
from gpusel.cli.terminal import console, emit, reporting
from gpusel.core.errors import InputError

UNFINISHED = ".unfinished"

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _show_version(asked: bool) -> None:
    if asked:
        emit(f"gpusel {gpusel.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Find a small biomarker panel in a wide omics matrix, and an honest estimate of how well it predicts."""


def _read(given: dict[str, Any]) -> tuple["gpusel.Dataset", Any]:
    """The data and their groups, from a command's options, which include all those of `gpusel.read`."""
    from gpusel.core.device_choice import choose_device
    from gpusel.core.outcome import warn_of_guessed_positive
    from gpusel.io.groups import chosen_groups
    from gpusel.preprocess.covariates import listed_names

    if given.get("scheduler") is None:
        choose_device(given["device"])
    reading = signature(gpusel.read).parameters.keys() & given.keys()
    named = listed_names(given["covariates"]) + listed_names(given["batch"])
    marker_ids = []
    for name in ("features", "force"):
        if given.get(name) is not None:
            from gpusel.study.panel.listed import markers

            marker_ids += [str(getattr(marker, "id", marker)) for marker in markers(given[name])]
    arguments: dict[str, Any] = {name: given[name] for name in reading}
    data = gpusel.read(**arguments, sample_columns=named, optional_features=marker_ids)
    warn_of_guessed_positive(data.y, given["positive"])
    return data, chosen_groups(data.samples, given["groups"])


def _check_testable(X: Any, scores: Any) -> None:
    """Elimination methods score even constant features, so a matrix in memory is checked too."""
    import pandas as pd

    if scores.isna().all() or (
        isinstance(X, pd.DataFrame) and not any(column.nunique() > 1 for _, column in X.items())
    ):
        raise InputError(
            f"None of the {X.shape[1]:,} features can be tested: each is constant, or has too few values in "
            "some class. Check the matrix for missing values."
        )


@app.command()
def rank(
    context: typer.Context,
    matrix: Matrices,
    label: Label,
    samples: Samples = None,
    preprocess: Preprocess = None,
    method: Method = "ttest",
    top: Annotated[int | None, typer.Option(metavar="N", min=1, help="Print only the best N.")] = None,
    classes: Classes = None,
    annotation: Annotation = None,
    by_gene: ByGene = False,
    drop: Drop = None,
    drop_chromosomes: DropChromosomes = None,
    feature_columns: FeatureColumns = None,
    keep_controls: KeepControls = False,
    detection_p: DetectionP = 0.01,
    samples_in: SamplesIn = None,
    groups: Groups = None,
    covariates: Covariates = None,
    batch: Batch = None,
    positive: Positive = None,
    permutations: Annotated[
        int, typer.Option(metavar="N", min=0, help="Family-wise p-values from N label shuffles.")
    ] = 0,
    seed: Seed = 0,
    device: DeviceName = "auto",
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Rank all features, and print the table as TSV."""
    with reporting(), ExitStack() as stack:
        from gpusel.core.outcome import describe_comparison
        from gpusel.io.results import as_tsv
        from gpusel.io.sheets import sheet_column
        from gpusel.preprocess.covariates import from_sheet
        from gpusel.selectors.chain import Chain

        # Bad settings fail before the slow reading.
        Chain.of(method, preprocess=preprocess).permuting(permutations, seed)
        client = stack.enter_context(cluster(scheduler, workers, device))
        data, units = _read(context.params)
        console.print(describe_comparison(data.y, positive))
        table = gpusel.rank(
            data.X,
            data.y,
            method,
            preprocess=preprocess,
            groups=units,
            covariates=None if covariates is None else from_sheet(data.samples, covariates),
            batch=None if batch is None else sheet_column(data.samples, batch),
            positive=positive,
            permutations=permutations,
            seed=seed,
            device=device,
            client=client,
        )
        _check_testable(data.X, table["score"])
        emit(as_tsv(data.annotate(table.iloc[:top])))


@app.command()
def run(
    context: typer.Context,
    matrix: Matrices,
    label: Label,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for summary.json and the tables.")],
    samples: Samples = None,
    preprocess: Preprocess = None,
    recipe: Recipe = None,
    features: Features = None,
    force: Force = None,
    method: StudyMethod = None,
    classifier: Classifiers = None,
    max_size: MaxSize = None,
    size_rule: SizeRule = None,
    cv: Design = None,
    inner_cv: InnerDesign = None,
    cohorts: Cohorts = None,
    permutations: Permutations = None,
    classes: Classes = None,
    annotation: Annotation = None,
    by_gene: ByGene = False,
    drop: Drop = None,
    drop_chromosomes: DropChromosomes = None,
    feature_columns: FeatureColumns = None,
    keep_controls: KeepControls = False,
    detection_p: DetectionP = 0.01,
    samples_in: SamplesIn = None,
    groups: Groups = None,
    covariates: Covariates = None,
    batch: Batch = None,
    positive: Positive = None,
    seed: StudySeed = None,
    device: DeviceName = "auto",
    scheduler: Scheduler = None,
    workers: Workers = None,
    gene_sets: GeneSets = None,
    network: Network = None,
    figures: Figures = False,
    xlsx: Workbook = False,
    overwrite: Overwrite = False,
) -> None:
    """Find a panel, and estimate its accuracy by nested cross-validation.

    An interrupted run resumes when the same command is given again.
    """
    with reporting(), ExitStack() as stack:
        from gpusel.io.groups import chosen_groups
        from gpusel.io.results import check_destination, remove_checkpoints
        from gpusel.report import check_files, list_study_files
        from gpusel.study.procedure import Candidates
        from gpusel.study.settings import Settings

        # Bad settings fail before the slow reading, and the slower study.
        settings = {
            name: context.params[name] for name in context.params.keys() & signature(Settings).parameters
        }
        Candidates.of(Settings.of(recipe, **settings))
        check_destination(out, overwrite, list_study_files(gene_sets, network, figures, xlsx))
        check_files(gene_sets, network)
        client = stack.enter_context(cluster(scheduler, workers, device))
        data, units = _read(context.params)
        study = gpusel.discover(
            data.X,
            data.y,
            recipe=recipe,
            features=features,
            force=force,
            groups=units,
            covariates=covariates,
            batch=batch,
            cohorts=chosen_groups(data.samples, cohorts or ("cohort" if cv == "cohort" else None)),
            positive=positive,
            data=data,
            device=device,
            client=client,
            checkpoint=out / UNFINISHED,
            **settings,
        )
        emit(str(study))
        study.save(out, gene_sets=gene_sets, network=network, figures=figures, xlsx=xlsx, overwrite=overwrite)
        remove_checkpoints(out / UNFINISHED)
        emit(f"Results are in {out}")


@app.command()
def recipe(name: Annotated[str, typer.Argument(help="enrank, sirrfe, mcfs, methylome or drpt.")]) -> None:
    """Print a paper's recipe, to edit and pass to `run --recipe`."""
    with reporting():
        from gpusel.study.settings import recipe_text

        emit(recipe_text(name).rstrip())


app.command()(demo)
app.command()(bias)


@app.command()
def doctor() -> None:
    """Name the devices and libraries found, and check each GPU kernel against the CPU."""
    from gpusel.cli.doctor import examine

    with reporting():
        healthy = examine()
    raise typer.Exit(0 if healthy else 1)
