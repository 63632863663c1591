"""A study's report: its tables, its figures, and the files made of them."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusel.io.files import File
from gpusel.io.results import as_tsv
from gpusel.report.confounding import confounding_table
from gpusel.report.enrichment import enrichment_table
from gpusel.report.facts import Facts
from gpusel.report.network import panel_network
from gpusel.report.panel_table import panel_table
from gpusel.report.sources import read_gene_sets, read_network
from gpusel.study.analysis import Findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURES = (
    "ifs", "roc", "precision-recall", "confusion", "permutation", "heat-map", "top-features", "stability",
    "overlap", "missing", "components", "network",
)  # fmt: skip
OWN_TABLES = "panel", "quality", "confounding", "enrichment", "hubs"
"""Those that the study does not write itself."""
MOST_RANKED = 5000


def list_study_files(
    gene_sets: File | None = None, network: File | None = None, figures: bool = False, xlsx: bool = False
) -> list[str]:
    """The names of all files that `Study.save` can write with these arguments."""
    tables = [
        "ranking",
        "curves",
        "predictions",
        "stability",
        "comparison",
        "panel",
        "quality",
        "confounding",
    ]
    tables += ["enrichment"] * (gene_sets is not None) + ["hubs"] * (network is not None)
    plots = [name for name in FIGURES if figures and (name != "network" or network is not None)]
    return [
        "panel.json",
        "report.html",
        *(f"{name}.tsv" for name in tables),
        *(f"figure-{name}.{extension}" for name in plots for extension in ("svg", "png")),
        *["tables.xlsx"] * xlsx,
    ]


class Report:
    """`figures`, `tables` and `html()` are made when asked for. What does not apply is left out."""

    def __init__(
        self, findings: Findings, gene_sets: File | None = None, network: File | None = None
    ) -> None:
        self._facts = Facts(findings)
        self._gene_sets = None if gene_sets is None else read_gene_sets(gene_sets)
        self._edges = None if network is None else read_network(network)
        data = findings.context.data
        given = *(() if data is None else data.files), gene_sets, network
        self._inputs = [Path(file).expanduser() for file in given if file is not None]

    @cached_property
    def _network(self) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        if self._edges is None:
            return None
        return panel_network(self._edges, self._facts.genes[self._facts.findings.panel.columns])

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        facts, findings, data = self._facts, self._facts.findings, self._facts.findings.context.data
        metrics = pd.DataFrame(findings.summary["nested"]).T.rename(columns={"value": "nested"})
        metrics["apparent"] = pd.Series(
            {name: f["value"] for name, f in findings.summary["apparent"].items()}
        )
        quality = {
            "label": np.array(facts.classes, object)[facts.codes],
            "missing_rate": facts.measured.missing,
            "pc1": facts.measured.components[:, 0],
            "pc2": facts.measured.components[:, 1],
        }
        ranking, sets = findings.ranking.iloc[:MOST_RANKED], self._gene_sets
        tables = {
            "panel": panel_table(facts),
            "metrics": metrics.rename_axis("metric"),
            "top ranks": ranking if data is None else data.annotate(ranking),
            **{
                name: getattr(findings, name) for name in ("curves", "predictions", "stability", "comparison")
            },
            "quality": pd.DataFrame(quality, facts.samples),
            "confounding": confounding_table(facts),
            "enrichment": None
            if sets is None
            else enrichment_table(facts.genes, findings.panel.columns, sets),
            "hubs": None if self._network is None else self._network[1],
        }
        return {name: table for name, table in tables.items() if table is not None}

    @cached_property
    def figures(self) -> "dict[str, Figure]":
        """Matplotlib figures that pyplot does not know of. Changes to them show in the page and the files."""
        from gpusel.report import feature_figures, performance_figures, sample_figures

        facts, network = self._facts, self._network
        figures = {
            "ifs": performance_figures.ifs(facts),
            "roc": performance_figures.roc(facts),
            "precision-recall": performance_figures.precision_recall(facts),
            "confusion": performance_figures.confusion(facts),
            "permutation": performance_figures.permutation(facts),
            "heat-map": feature_figures.heat_map(facts),
            "top-features": feature_figures.top_features(facts),
            "stability": feature_figures.stability(facts),
            "overlap": feature_figures.overlap(facts),
            "missing": sample_figures.missing(facts),
            "components": sample_figures.components(facts),
            "network": feature_figures.network(*network) if network and len(network[0]) else None,
        }
        return {name: figure for name in FIGURES if (figure := figures[name]) is not None}

    def _rendered(self, kind: str) -> dict[str, bytes]:
        from gpusel.report.drawing import render

        return {name: render(figure, kind) for name, figure in self.figures.items()}

    def _page(self, svgs: dict[str, bytes]) -> str:
        from gpusel.report.page import page

        return page(self._facts, self.tables, svgs, self._inputs)

    def html(self) -> str:
        return self._page(self._rendered("svg"))

    def files(self, figures: bool = False, xlsx: bool = False) -> dict[str, bytes | None]:
        """Every file that a report can have, by name; None for those that this one lacks."""
        svgs = self._rendered("svg")
        files: dict[str, bytes | None] = {"report.html": self._page(svgs).encode(errors="replace")}
        for name in OWN_TABLES:
            table = self.tables.get(name)
            files[f"{name}.tsv"] = None if table is None or table.empty else as_tsv(table)
        images = {"svg": svgs, "png": self._rendered("png")} if figures else {"svg": {}, "png": {}}
        files |= {
            f"figure-{name}.{kind}": made.get(name) for kind, made in images.items() for name in FIGURES
        }
        files["tables.xlsx"] = None
        if xlsx:
            from gpusel.report.workbook import workbook

            files["tables.xlsx"] = workbook(self.tables)
        return files
