"""The HTML page: one file, with no script and nothing to fetch."""

import base64
import math
from importlib.resources import files
from pathlib import Path

import pandas as pd
from jinja2 import Environment, StrictUndefined

from gpusel.report import confounding, enrichment, feature_figures, measurements, methods, prose
from gpusel.report.facts import Facts

METRIC_NAMES = {
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "auc": "Area under the ROC curve (AUC)",
    "average_precision": "Average precision",
    "mcc": "Matthews correlation",
}


def _number(value: float, form: str = ".2f") -> str:
    return "–" if math.isnan(value) else format(value, form).replace("inf", "∞")


def page(facts: Facts, tables: dict[str, pd.DataFrame], svgs: dict[str, bytes], inputs: list[Path]) -> str:
    templates = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"number": _number, "percent": prose.percent, "counted": prose.counted}
    sex = confounding.sex_chromosomes(facts)
    shown = "panel", "comparison", "confounding", "enrichment", "hubs"
    return templates.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        summary=facts.findings.summary,
        rows={name: tables[name].reset_index().to_dict("records") for name in shown if name in tables},
        images={name: base64.b64encode(svg).decode() for name, svg in svgs.items()},
        annotated=list(facts.annotation.columns),
        has_batch=confounding.batch_column(facts) is not None,
        n_predictions=len(facts.findings.predictions),
        metric_names=METRIC_NAMES,
        verdict=prose.verdict(facts),
        gap=prose.gap(facts),
        most_searched=measurements.MOST_SEARCHED,
        opening=prose.opening(facts),
        cautions=prose.cautions(facts, tables.get("confounding"), sex),
        about_sex=prose.about_sex(sex),
        about_missing=prose.about_missing(facts),
        methods=methods.paragraph(facts),
        recipe=methods.recipe(facts.findings.context.settings),
        environment=methods.environment(facts),
        checksums=methods.checksums(inputs),
        fdr=confounding.FDR,
        close=measurements.CLOSE,
        most_variable=measurements.MOST_VARIABLE,
        least_genes=enrichment.LEAST_GENES,
        most_heat_rows=feature_figures.MOST_HEAT_ROWS,
        most_heat_samples=feature_figures.MOST_HEAT_SAMPLES,
        most_nodes=feature_figures.MOST_NODES,
    )
