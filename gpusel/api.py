"""The public functions, and the result that `discover` returns."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpusel.classifiers import as_classifier
from gpusel.core.device import Device
from gpusel.core.device_choice import fall_back_to_cpu
from gpusel.core.errors import InputError
from gpusel.core.inputs import as_table
from gpusel.core.launch import local_cluster
from gpusel.core.progress import stage
from gpusel.core.threads import single_threaded_blas
from gpusel.evaluation.curve import curve_table, panel_sizes
from gpusel.evaluation.metrics import Predictions, measure
from gpusel.io.dataset import Dataset
from gpusel.io.files import File
from gpusel.io.reader import read
from gpusel.io.results import as_tsv, check_destination, write_result
from gpusel.io.sheets import sheet_column
from gpusel.io.simulation import simulate
from gpusel.preprocess.covariates import are_names, from_sheet
from gpusel.report import Report
from gpusel.selectors.chain import Chain
from gpusel.selectors.fixed import FixedOrder
from gpusel.selectors.steps import with_combat
from gpusel.study.analysis import Findings, analyse
from gpusel.study.cohort import Cohort
from gpusel.study.incremental import ranked_predictions
from gpusel.study.panel import Panel, Validation, load_panel
from gpusel.study.panel.listed import markers
from gpusel.study.panel.matching import listed_columns
from gpusel.study.procedure import Candidates, Procedure, sizes_that_hold
from gpusel.study.settings import Settings, check_seed
from gpusel.study.wording import describe

__all__ = [
    "Dataset",
    "InputError",
    "Panel",
    "Study",
    "Validation",
    "discover",
    "ifs",
    "load_panel",
    "local_cluster",
    "rank",
    "read",
    "simulate",
]


class Study(Findings):
    """What `discover` found. Printing it gives a short summary.

    It has `panel`, `summary`, `ranking`, `curves`, `predictions`, `fold_panels`, `stability` and, if
    there were several candidates, `comparison`.
    """

    def __repr__(self) -> str:
        return describe(self.summary, self.comparison)

    def report(self, *, gene_sets: File | None = None, network: File | None = None) -> Report:
        """The figures and the page. `gene_sets` is a GMT file, and `network` an export from STRING."""
        return Report(self, gene_sets, network)

    def save(
        self,
        folder: File,
        *,
        gene_sets: File | None = None,
        network: File | None = None,
        figures: bool = False,
        xlsx: bool = False,
        overwrite: bool = False,
    ) -> None:
        """Write summary.json, panel.json, report.html and the tables; on request, figures and a workbook."""
        check_destination(Path(folder).expanduser(), overwrite)
        tables = {
            "ranking": self.ranking
            if self.context.data is None
            else self.context.data.annotate(self.ranking),
            **{name: getattr(self, name) for name in ("curves", "predictions", "stability", "comparison")},
        }
        files = {f"{name}.tsv": None if table is None else as_tsv(table) for name, table in tables.items()}
        files["panel.json"] = self.panel.to_json()
        files |= self.report(gene_sets=gene_sets, network=network).files(figures, xlsx)
        write_result(Path(folder).expanduser(), self.summary, files, overwrite)


def _listed(features: Any, X: Any, data: Dataset | None = None) -> np.ndarray:
    return listed_columns(markers(features), as_table(X), None if data is None else data.features)


def _forced(force: Any, X: Any, data: Dataset | None = None) -> tuple[int, ...]:
    is_empty = force is None or (isinstance(force, list | tuple) and not force)
    return () if is_empty else tuple(_listed(force, X, data).tolist())


@single_threaded_blas()
def rank(
    X: Any,
    y: Any = None,
    method: Any = "ttest",
    *,
    preprocess: Any = None,
    groups: Any = None,
    covariates: Any = None,
    batch: Any = None,
    positive: Any = None,
    permutations: int = 0,
    seed: int = 0,
    device: str | Device = "auto",
    client: Any = None,
) -> pd.DataFrame:
    """Rank the features of `X` (samples × features) on all samples.

    `method` is a name, a selector, or a list of them run in order. The table has a row for each
    feature that the last of them keeps (all, unless it has a `k`), best first, with `rank` and `score`.
    Tests add `statistic`, `p_value`, `log10_p` and `q_value`, and take `groups` as their unit.
    With `permutations`, that many label shuffles give them `fwer_p`, a family-wise p-value.
    `covariates`, `batch` and `client` are as in `discover`.
    """
    chain = Chain.of(method, check_seed(seed), with_combat(preprocess, method, batch))
    chain = chain.permuting(permutations, seed)
    supervised = any(step.supervised for step in chain.selectors)
    cohort = Cohort.of(X, y, groups, positive, chain, supervised, covariates=covariates, batch=batch)
    if cohort.outcome.classes is not None:
        cohort.outcome.require_class_size(2, cohort.groups, "ranking")

    @fall_back_to_cpu
    def rank_features() -> pd.DataFrame:
        matrix = cohort.table.open(device, chain.passes(cohort.table.shape[0]), client)
        with stage("Ranking features"):
            return chain.table(cohort.sets(matrix), cohort.table)

    return rank_features()


@single_threaded_blas()
def ifs(
    X: Any,
    y: Any,
    method: Any = None,
    *,
    order: Iterable[Any] | None = None,
    force: Any = None,
    classifier: Any = Settings.classifier,
    sizes: Iterable[int] | None = None,
    cv: Any = 10,
    cohorts: Any = None,
    preprocess: Any = None,
    groups: Any = None,
    covariates: Any = None,
    batch: Any = None,
    positive: Any = None,
    standardize: bool = True,
    merge_copies: bool = True,
    seed: int = 0,
    device: str | Device = "auto",
    client: Any = None,
) -> pd.DataFrame:
    """Incremental feature selection: cross-validated metrics, one row for each panel size.

    With `method` (by default `discover`'s), features are ranked afresh in each fold, and the sizes default
    to 1 to 50. With `order`, a list of feature ids or column positions, every fold uses that order, at
    every size; **the curve is then only apparent if these samples chose the order**. The best point
    of either curve is optimistic: `discover` estimates what choosing it is worth. `force`,
    `covariates`, `batch` and `client` are as there.
    """
    if method is not None and order is not None:
        raise InputError("Give either method, to rank within each fold, or a fixed order; not both.")
    model, max_size = as_classifier(classifier, check_seed(seed)), Settings.max_size
    if order is not None:
        method = FixedOrder(as_table(X).positions(order))
    preprocess = with_combat(preprocess, method, batch)
    chain = Chain.of(Settings.method if method is None else method, seed, preprocess)
    chain = replace(chain, forced=_forced(force, X))
    cohort = Cohort.of(X, y, groups, positive, chain, cohorts=cohorts, covariates=covariates, batch=batch)
    cohort = (cohort.with_copies_merged() if merge_copies else cohort).tested_by(cv, seed)
    (n, p), outcome, splits = cohort.table.shape, cohort.outcome, cohort.splits(cv, seed)
    if order is not None:
        max_size = len({*method.columns, *chain.forced})
    steps = sizes_that_hold(chain.forced, panel_sizes(sizes, max_size, chain.most_kept(p)))

    @fall_back_to_cpu
    def predict_folds() -> Predictions:
        passes = len(splits) * (chain.estimate_batch_passes(n) + n * len(steps) / p)
        matrix = cohort.table.open(device, passes, client)
        return ranked_predictions(chain, model, cohort, matrix, splits, steps, standardize)

    return curve_table(measure(predict_folds(), splits.repeats(), outcome.positive), steps)


@single_threaded_blas()
def discover(
    X: Any,
    y: Any,
    method: Any = None,
    *,
    features: Any = None,
    force: Any = None,
    classifier: Any = None,
    preprocess: Any = None,
    recipe: File | None = None,
    cv: Any = None,
    inner_cv: Any = None,
    sizes: Iterable[int] | None = None,
    max_size: int | None = None,
    size_rule: str | None = None,
    permutations: int | None = None,
    groups: Any = None,
    covariates: Any = None,
    batch: Any = None,
    cohorts: Any = None,
    positive: Any = None,
    standardize: bool | None = None,
    merge_copies: bool = True,
    data: Dataset | None = None,
    seed: int | None = None,
    device: str | Device = "auto",
    client: Any = None,
    checkpoint: File | None = None,
) -> Study:
    """Find a small panel, and estimate by nested cross-validation how well it will predict.

    Within each of the `cv` folds (10), the `preprocess` steps are fitted, `method` ("forward-ridge") ranks
    the features, and `inner_cv` (5 folds) picks one of the `sizes` (1 to `max_size`, 50) for the
    `classifier` ("lr(C=0.1)"), from the training rows alone. `size_rule` is "1se", the smallest size within
    a standard error of the best, or "best". The same procedure on all samples gives the panel. A `recipe`,
    by name or file, replaces these defaults; arguments that are given override it.

    The inner folds also choose between alternatives: a dict of methods, a list of classifiers, or text
    such as "anova|ridge" and "svm(C=0.1|1|10)". `permutations` reruns the study on shuffled labels.

    Rows that share a value of `groups` stay on one side of every split, as do near-copies unless
    `merge_copies` is false. Data from `read` bring their sheet's subject column; `groups="none"` declines.
    `cohorts` names each row's cohort, for `cv="cohort"`. `data` is the `Dataset` that X came from: its
    sheet and annotation go into the report and the saved panel.

    `covariates` (a DataFrame or an array, or names of columns in `data`'s sheet) are adjusted for within
    each fold. `batch` gives each sample's batch (or names that column) for the step "combat", which it adds.

    `features` keeps the study to a list of markers: ids, gene symbols if `data` is annotated, a file of
    either, or a `Panel`. With no `method` or `recipe`, the whole list is evaluated as it stands.
    `force` is a list of the same kind, whose features lead every panel and count towards its size.

    `client` is a Dask client, whose workers share the work. `checkpoint` is a folder that keeps finished
    folds and shuffles, from which the same call resumes.
    """
    settings = Settings.of(
        recipe,
        preprocess=preprocess,
        method=method,
        classifier=classifier,
        standardize=standardize,
        cv=cv,
        inner_cv=inner_cv,
        sizes=sizes,
        max_size=max_size,
        size_rule=size_rule,
        permutations=permutations,
        seed=seed,
    )
    if data is not None:
        sheet = data.samples
        covariates = from_sheet(sheet, covariates) if are_names(covariates, len(sheet)) else covariates
        batch = sheet_column(sheet, batch) if isinstance(batch, str) else batch
    settings = replace(settings, preprocess=with_combat(settings.preprocess, settings.method, batch))
    forced = _forced(force, X, data)
    if features is not None:
        listed = FixedOrder(_listed(features, X, data))
        if method is not None or recipe is not None:
            settings = replace(settings, method=[listed, settings.method])
        else:
            whole = sizes is None and max_size is None
            settings = replace(
                settings, method=listed, sizes=[len({*listed.columns, *forced})] if whole else settings.sizes
            )
    candidates = Candidates.of(settings).forcing(forced)
    chain = next(iter(candidates.methods.values()))
    cohort = Cohort.of(X, y, groups, positive, chain, cohorts=cohorts, covariates=covariates, batch=batch)
    cohort = cohort.with_copies_merged() if merge_copies else cohort
    procedure = Procedure.of(settings, candidates, cohort.table.shape[1])
    folder = None if checkpoint is None else Path(checkpoint).expanduser()
    return Study(**vars(analyse(procedure, cohort, device, data, client, folder)))
