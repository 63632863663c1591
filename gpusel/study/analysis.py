"""A whole study, from the cohort to its figures and tables."""

from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpusel import __version__
from gpusel.core.device import Device
from gpusel.core.device_choice import fall_back_to_cpu
from gpusel.core.errors import InputError
from gpusel.core.matrix import Matrix
from gpusel.core.progress import stage
from gpusel.evaluation.curve import curve_table, predict_sizes
from gpusel.evaluation.metrics import measure
from gpusel.evaluation.size_rules import first_within
from gpusel.evaluation.splits import Splits
from gpusel.io.dataset import Dataset
from gpusel.preprocess import Transform
from gpusel.study import summary as summaries
from gpusel.study.checkpoint import Checkpoint
from gpusel.study.cohort import Cohort
from gpusel.study.comparison import compare, covariates_alone
from gpusel.study.context import Context
from gpusel.study.jobs import Jobs
from gpusel.study.nested import Design, Trial, run_trial
from gpusel.study.panel import Panel
from gpusel.study.panel.adjustment import Adjustment
from gpusel.study.panel.cohorts import source_cohorts
from gpusel.study.panel.preparation import companion_columns, fit_steps
from gpusel.study.panel.scale import landmark_columns
from gpusel.study.panel.training import Training
from gpusel.study.permutation import null_scores, p_value
from gpusel.study.procedure import Procedure


@dataclass(frozen=True, repr=False)
class Findings:
    panel: Panel
    """The procedure's result on all samples, which predicts new ones."""
    summary: dict[str, Any]
    """The content of summary.json, with the `nested` and `apparent` figures."""
    ranking: pd.DataFrame
    """The ranking on all samples that the panel comes from, as from `rank`."""
    curves: pd.DataFrame
    """Metrics by (`curve`, `size`): "nested" ranks within each fold, "apparent" on all samples."""
    predictions: pd.DataFrame
    """The out-of-fold predictions behind the nested figures."""
    fold_panels: list[Panel]
    """Each outer fold's own panel."""
    stability: pd.DataFrame
    """How often the outer folds chose each feature."""
    comparison: pd.DataFrame | None
    """Each candidate's own nested figures, if there were several."""
    context: Context


def _apparent(procedure: Procedure, cohort: Cohort, trial: Trial, folds: Splits) -> tuple[pd.DataFrame, int]:
    """The highest-peaking candidate's curve with the ranking that saw all rows, and its best size."""
    settings, sizes, curves = procedure.settings, procedure.apparent_sizes, []
    with stage("Fitting the apparent curve", len(folds) * len(trial.last_values)) as advance:
        for (_, name), values in zip(procedure.candidates.names, trial.last_values, strict=True):
            sets = cohort.sets(values, folds.train)
            classifier = procedure.candidates.classifiers[name]
            made = predict_sizes(classifier, sets, folds.test, sizes, settings.standardize, advance)
            curves.append(curve_table(measure(made, folds.repeats(), cohort.outcome.positive), sizes))
    scores = np.array([curve[settings.apparent_metric] for curve in curves])
    if np.isnan(scores).all():
        raise InputError(f"These folds give no {settings.apparent_metric}; choose another apparent_metric.")
    best = first_within(scores.max(axis=1))
    return curves[best], int(sizes[first_within(scores[best])])


def _jobs(
    procedure: Procedure, design: Design, device: str | Device, client: Any, checkpoint: Path | None
) -> Jobs:
    cohort, runs = design.cohort, 1 + procedure.settings.permutations
    matrix = cohort.table.open(
        device, procedure.estimate_batch_passes(*cohort.table.shape) * design.n_sets * runs, client
    )
    if checkpoint is None:
        return Jobs(matrix)
    about_samples = {name: value for name, value in vars(cohort).items() if name != "table"}
    return Jobs(matrix, Checkpoint.of(checkpoint, matrix, procedure, about_samples, design.sets))


def _training(context: Context, columns: list[int], trial: Trial, matrix: Matrix) -> Training:
    """A copy of the little that the final model is fitted on."""
    cohort, data, device, winner = context.cohort, context.data, matrix.device, trial.winners[-1]
    leading = device.asarray(np.arange(max(len(columns), 1))[None])
    size, outer = trial.inner[winner][-1].choose(trial.standard_errors), trial.outer[winner]
    landmarks = landmark_columns(matrix.n_features)
    transforms = [s.given(cohort.measured_in) for s in context.chain.earlier if isinstance(s, Transform)]
    companions = [c for c in companion_columns(transforms, matrix.n_features) if c not in columns]
    steps, prepared = fit_steps(transforms, matrix, columns + companions, cohort.covariates is not None)
    adjustment = None
    if cohort.covariates and steps is not None and columns:
        unadjusted = device.to_host(prepared.gather(device.asarray(np.array([columns]))))[0]
        adjustment = Adjustment.fit(unadjusted.astype(float), cohort.covariates)
    return Training(
        columns=columns,
        values=device.to_host(trial.last_values[winner].gather(leading))[0].astype(float),
        landmark_values=device.to_host(matrix.gather(device.asarray(landmarks[None])))[0],
        ids=cohort.table.feature_ids,
        n_columns=cohort.table.shape[1],
        annotation=None if data is None else data.features,
        outcome=cohort.outcome,
        cohorts=source_cohorts(cohort, data),
        steps=steps,
        batch=None if cohort.batch is None else cohort.batch.terms[0],
        companions=companions,
        adjustment=adjustment,
        classifier=copy(context.classifier),
        standardize=context.settings.standardize,
        scores=outer.scores[size].copy(),
        truth=outer.truth,
    )


@fall_back_to_cpu
def analyse(
    procedure: Procedure,
    cohort: Cohort,
    device: str | Device,
    data: Dataset | None,
    client: Any = None,
    checkpoint: Path | None = None,
) -> Findings:
    settings, sizes, table, outcome = procedure.settings, procedure.sizes, cohort.table, cohort.outcome
    cohort = cohort.tested_by(settings.cv, settings.seed)
    design = Design.of(procedure, cohort)
    apparent_folds = (
        design.outer if settings.apparent_cv is None else cohort.splits(settings.apparent_cv, settings.seed)
    )
    jobs = _jobs(procedure, design, device, client, checkpoint)
    matrix, repeats, trial = jobs.matrix, design.outer.repeats(), run_trial(procedure, design, jobs)

    winners, names = trial.winners, procedure.candidates.names
    *fold_panels, panel = (
        Panel.of(table, trial.columns[c][parent], sizes[trial.inner[c][parent].choose(trial.standard_errors)])
        for parent, c in enumerate(winners)
    )
    method, classifier = names[winners[-1]]
    chain, nested = procedure.candidates.methods[method], trial.nested
    context = Context(cohort, settings, chain, procedure.candidates.classifiers[classifier], data)
    panel = replace(panel, source=_training(context, panel.columns, trial, matrix))
    apparent, apparent_size = _apparent(procedure, cohort, trial, apparent_folds)
    honest = curve_table(measure(trial.of_winners(trial.outer), repeats, outcome.positive), sizes)
    comparison, friedman = compare(procedure, design, trial, matrix) if len(names) > 1 else (None, None)
    stability, stability_index = summaries.stability(fold_panels, panel, table, chain.forced)
    figures = summaries.nested_figures(nested, repeats, outcome, cohort.units)
    alone = covariates_alone(design)
    summary = {
        "format_version": summaries.FORMAT_VERSION,
        "gpusel_version": __version__,
        **summaries.about_data(cohort),
        "method": str(chain),
        "classifier": repr(procedure.candidates.classifiers[classifier]),
        "n_candidates": len(names),
        "size_rule": settings.size_rule,
        "seed": int(settings.seed),
        "device": matrix.get_job_device_name(),
        "n_folds": len(design.outer),
        "panel": [summaries.plain(feature) for feature in panel.features],
        "forced": [summaries.plain(feature) for feature in panel.features[: len(chain.forced)]],
        "fold_sizes": [len(one) for one in fold_panels],
        "still_rising": sizes[-1].item() < chain.most_kept(table.shape[1])
        and trial.inner[winners[-1]][-1].still_rising(sizes),
        "nested": figures,
        "apparent": summaries.point_figures(apparent.loc[apparent_size]),
        "apparent_size": apparent_size,
        "covariates_alone": alone and summaries.nested_figures(alone, repeats, outcome, cohort.units),
        **summaries.by_class(nested, outcome),
        "stability": stability_index,
        "friedman": friedman,
        "permutation": None,
    }
    if settings.permutations:
        null = null_scores(procedure, design, jobs)
        p = p_value(figures["balanced_accuracy"]["value"], null)
        summary["permutation"] = {"n": len(null), "p_value": p, "null": null.tolist()}
    return Findings(
        panel,
        summary,
        chain.table(cohort.sets(matrix), table, by_row=True),
        pd.concat({"nested": honest, "apparent": apparent}, names=["curve"]),
        summaries.prediction_table(nested, table, outcome, fold_panels),
        fold_panels,
        stability,
        comparison,
        context,
    )
