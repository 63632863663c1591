"""`gpusel predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gpusel
from gpusel.cli.options import (
    Annotation,
    Classes,
    DetectionP,
    Groups,
    Matrices,
    Overwrite,
    Samples,
    SamplesIn,
)
from gpusel.cli.terminal import console, emit, reporting
from gpusel.core.errors import InputError


def _prevalence(text: str | None) -> float | dict[str, float] | None:
    try:
        if text is None or "=" not in text:
            return None if text is None else float(text)
        parts = [part.rpartition("=") for part in text.split(",")]
        return {name.strip(): float(share) for name, _, share in parts}
    except ValueError:
        raise InputError(f"--prevalence must be a share, as in 0.05, or a=0.9,b=0.1; got {text!r}.") from None


def _read(panel: "gpusel.Panel", by_gene: bool, matrix: list[Path], **reading: Any) -> "gpusel.Dataset":
    """Without a sheet, the panel's features settle which way round the matrix lies."""
    from gpusel.io.feature_ids import mask_features

    needed = None if by_gene else panel.predictor.needed_ids()
    ids = reading["optional_features"] = list(map(str, panel.features))
    data = gpusel.read(matrix, keep=needed, keep_controls=not by_gene, **reading)
    open_question = not (reading["samples"] or reading["samples_in"])
    if (
        open_question
        and mask_features(ids, data.X.index).any()
        and not mask_features(ids, data.X.columns).any()
    ):
        for axis in ("rows", "columns"):
            reading["samples_in"] = axis
            data = gpusel.read(matrix, keep=needed, keep_controls=True, **reading)
            if mask_features(ids, data.X.columns).any():
                break
    return data


def _covariates(panel: "gpusel.Panel", data: "gpusel.Dataset", names: str) -> Any:
    """A column that has none of the study's names takes the first that is left."""
    from gpusel.preprocess.covariates import from_sheet

    columns, adjustment = from_sheet(data.samples, names), panel.predictor.require_fit().adjustment
    own = [one.name for one in adjustment.covariates] if adjustment else []
    unknown, left = [name for name in columns if name not in own], [n for n in own if n not in columns]
    return columns.rename(columns=dict(zip(unknown, left, strict=False)))


def predict(
    panel: Annotated[Path, typer.Argument(metavar="PANEL", help="A panel.json, or its result folder.")],
    matrix: Matrices,
    samples: Samples = None,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The true classes' column, to validate the panel.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the predictions, metrics and curves here.")
    ] = None,
    standardize: Annotated[
        bool,
        typer.Option(
            "--standardize",
            help="For another platform or scale: standardise each feature within this cohort.",
        ),
    ] = False,
    by_gene: Annotated[
        bool, typer.Option("--by-gene", help="Match features by gene symbol, and average a gene's probes.")
    ] = False,
    fill_missing: Annotated[
        bool, typer.Option("--fill-missing", help="Give absent features their training means.")
    ] = False,
    check_scale: Annotated[
        bool, typer.Option(help="Refuse samples that seem to be on another scale.")
    ] = True,
    specificity: Annotated[
        float, typer.Option(metavar="SHARE", help="Report the sensitivity at this specificity.")
    ] = 0.95,
    prevalence: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE",
            help="For probabilities and predictive values: the positive class's share, or a=0.9,b=0.1.",
        ),
    ] = None,
    classes: Classes = None,
    annotation: Annotation = None,
    detection_p: DetectionP = 0.01,
    samples_in: SamplesIn = None,
    groups: Groups = None,
    covariates: Annotated[
        str | None,
        typer.Option(
            metavar="A,B", help="The covariates' columns, in the study's order, if named otherwise."
        ),
    ] = None,
    batch: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The batches' column, if named otherwise.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Apply a saved panel to new samples, and print TSV. With labels, validate it too."""
    with reporting():
        from gpusel.io.groups import chosen_groups
        from gpusel.io.results import as_tsv, check_destination, check_holds_no_study, write_result
        from gpusel.io.sheets import sheet_column
        from gpusel.preprocess.covariates import listed_names
        from gpusel.study.panel.validation import FORMAT_VERSION

        if out is not None:
            check_holds_no_study(out)
            curves = [] if label is None else ["roc.tsv", "precision_recall.tsv"]
            check_destination(out, overwrite, ["predictions.tsv", *curves])
        loaded = gpusel.load_panel(panel)
        fit = loaded.predictor.require_fit()
        known = [
            one.name for one in (fit.batch, *(fit.adjustment.covariates if fit.adjustment else ())) if one
        ]
        choices: dict[str, Any] = {
            "prevalence": _prevalence(prevalence),
            "by_gene": by_gene,
            "fill_missing": fill_missing,
            "standardize": standardize,
            "check_scale": check_scale,
        }
        data = _read(
            loaded,
            by_gene,
            matrix,
            samples=samples,
            label=label,
            classes=classes,
            annotation=annotation,
            detection_p=detection_p,
            samples_in=samples_in,
            sample_columns=[*known, *listed_names(covariates), *listed_names(batch)],
        )
        if covariates is not None:
            choices["covariates"] = _covariates(loaded, data, covariates)
        if batch is not None:
            choices["batch"] = sheet_column(data.samples, batch)
        if label is None:
            table = as_tsv(loaded.predict_table(data, **choices))
            if out is not None:
                summary = {"format_version": FORMAT_VERSION, "n_samples": len(data.X)}
                files = {"predictions.tsv": table, "roc.tsv": None, "precision_recall.tsv": None}
                write_result(out, summary, files, overwrite)
        else:
            units = chosen_groups(data.samples, groups)
            validation = loaded.validate(data, groups=units, specificity=specificity, **choices)
            table = as_tsv(validation.predictions)
            console.print(str(validation))
            if out is not None:
                validation.save(out, overwrite=overwrite)
        emit(table)
