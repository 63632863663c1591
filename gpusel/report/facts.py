"""A study's labels, sheet and annotation, lined up with its rows and columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gpusel.report.measurements import Measurements, measure_matrix
from gpusel.study.analysis import Findings


def _aligned(table: pd.DataFrame, ids: pd.Index | None, count: int) -> pd.DataFrame | None:
    """`table` with a row for each of `ids`; by position if the matrix came without ids."""
    if ids is None or table.index.equals(ids):
        return table if len(table) == count else None
    return table[~table.index.duplicated()].reindex(ids) if ids.isin(table.index).any() else None


@dataclass(frozen=True)
class Facts:
    findings: Findings

    @cached_property
    def classes(self) -> list[str]:
        return list(self.findings.summary["classes"])

    @cached_property
    def codes(self) -> np.ndarray:
        return np.asarray(self.findings.context.cohort.outcome.codes)

    @cached_property
    def samples(self) -> pd.Index:
        return self.findings.context.cohort.table.samples(np.arange(len(self.codes)))

    @cached_property
    def measured(self) -> Measurements:
        return measure_matrix(self.findings)

    @cached_property
    def sheet(self) -> pd.DataFrame | None:
        """Without the label's own column."""
        data, table = self.findings.context.data, self.findings.context.cohort.table
        sheet = None if data is None else _aligned(data.samples, table.sample_ids, table.shape[0])
        if data is None or sheet is None:
            return None
        labels = [self.classes[code] for code in self.codes]

        def is_label(name: object, values: list[str]) -> bool:
            if data.y is None:
                return values == labels
            # The study's classes may be that column's under other names, or merged.
            return name == data.y.name and len(set(zip(values, labels, strict=True))) == len(set(values))

        return sheet.loc[:, [not is_label(name, list(map(str, column))) for name, column in sheet.items()]]

    @cached_property
    def annotation(self) -> pd.DataFrame:
        """Those of `gene` and `chromosome` that are known, for every column of the matrix; "" if not."""
        data, table = self.findings.context.data, self.findings.context.cohort.table
        known = None
        if data is not None and data.features is not None:
            known = _aligned(data.features, table.feature_ids, table.shape[1])
        if known is None:
            return pd.DataFrame()
        return known.filter(["gene", "chromosome"]).dropna(axis=1, how="all").astype(object).fillna("")

    @cached_property
    def genes(self) -> np.ndarray:
        """Each feature's genes, joined by ";". Without an annotation, the ids are taken for genes."""
        table = self.findings.context.cohort.table
        if "gene" in self.annotation:
            return self.annotation["gene"].to_numpy()
        return table.features(np.arange(table.shape[1])).to_numpy(object)

    def names(self, columns: list[int]) -> list[str]:
        """Ids, each with its gene if that is known and differs."""
        ids = list(map(str, self.findings.context.cohort.table.features(np.array(columns, int))))
        genes = self.genes[columns] if "gene" in self.annotation else ids
        return [
            name if gene in ("", name) else f"{name} ({gene})" for name, gene in zip(ids, genes, strict=True)
        ]

    @cached_property
    def scores(self) -> dict[int, np.ndarray]:
        """The out-of-fold scores, in the order of `predictions`, by the code of the class they speak for."""
        predictions, positive = self.findings.predictions, self.findings.context.cohort.outcome.positive
        if len(self.classes) == 2:
            return {int(positive or 0): predictions["score"].to_numpy()}
        return {code: predictions[f"score_{name}"].to_numpy() for code, name in enumerate(self.classes)}

    @cached_property
    def truth(self) -> np.ndarray:
        """The class code of each row of `predictions`."""
        classes = self.findings.context.cohort.outcome.classes
        return pd.Index(classes).get_indexer(self.findings.predictions["label"])

    @cached_property
    def sample_scores(self) -> np.ndarray:
        """Samples × `scores`, averaged over repeats; NaN for a sample that no fold tested."""
        scores = pd.DataFrame(self.scores, self.findings.predictions.index)
        if not scores.index.equals(self.samples):
            scores = scores.groupby(level=0, sort=False).mean().reindex(self.samples)
            scores.loc[self.samples.duplicated(keep=False)] = np.nan
        return scores.to_numpy()

    @property
    def chance(self) -> float:
        """The balanced accuracy of guessing."""
        return 1 / len(self.classes)


def genes_of(cell: object) -> list[str]:
    """Symbols are compared in upper case."""
    return [gene for gene in map(str.strip, str(cell).upper().split(";")) if gene]
