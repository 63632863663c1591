"""Each feature's speed over its peer's, on inputs of other shapes and kinds. cpu.py compares the answers."""

import argparse
import logging
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import gpusel
from shape_races import RACES
from timing import best_time, duration, machine

INPUTS = {
    "A": ("40 × 2,000, float64", 40, 2000, "float64", "C", {}),
    "B": ("40 × 2,000, DataFrame, five classes", 40, 2000, "float64", "frame", {"n_classes": 5}),
    "C": ("763 × 485,577, float32, 1% missing", 763, 485_577, "float32", "C", {"missing_rate": 0.01}),
    "D": ("763 × 485,577, float32 DataFrame", 763, 485_577, "float32", "frame", {}),
    "E": ("1,580 × 100,000, F-order float64, five classes", 1580, 100_000, "float64", "F", {"n_classes": 5}),
    "F": ("1,580 × 100,000, float32, weak signal", 1580, 100_000, "float32", "C", {"effect": 0.15}),
    "G": ("5,000 × 2,000, float64, weak signal", 5000, 2000, "float64", "C", {"effect": 0.1}),
    "H": ("5,000 × 2,000, float32 DataFrame, five classes", 5000, 2000, "float32", "frame", {"n_classes": 5}),
}  # fmt: skip


@dataclass
class Input:
    X: object
    y: np.ndarray

    @classmethod
    def of(cls, n, p, dtype, order, options):
        data = gpusel.simulate(n, p, seed=7, **options)
        X = np.asarray(data.X.to_numpy(), dtype, order="C" if order == "C" else "F")
        X = pd.DataFrame(X, data.X.index, data.X.columns, copy=False) if order == "frame" else X
        return cls(X, np.unique(data.y, return_inverse=True)[1])

    @cached_property
    def gappy(self):
        return bool(np.isnan(np.asarray(self.X)[:, :100]).any())

    def columns(self, which):
        return (
            self.X.iloc[:, which].copy() if isinstance(self.X, pd.DataFrame) else self.X[:, which].copy("A")
        )

    def sample(self, values):
        """The first columns, for a peer whose time is proportional to them, and the factor to scale by."""
        count = int(np.clip(values // len(self.y), 2, self.X.shape[1]))
        return self.X if count == self.X.shape[1] else self.columns(slice(count)), self.X.shape[1] / count

    def filled(self, X):
        return SimpleImputer().fit_transform(X) if self.gappy else X

    def scaled(self, X):
        return StandardScaler().fit_transform(self.filled(X))

    @cached_property
    def order(self):
        return gpusel.selectors.Anova(1000, device="cpu").fit(self.X, self.y).order_


def ratio(race, data):
    try:
        ours, peer, scale = race(data)
        if peer is None:
            return duration(best_time(ours)), "no peer"
        with threadpool_limits(1):
            unthreaded = best_time(peer)
        ours, theirs = best_time(ours), min(unthreaded, best_time(peer)) * scale
    except NotImplementedError:
        return "–", ""
    return f"{theirs / ours:.{int(theirs < 10 * ours)}f}", f"{duration(ours)} against {duration(theirs)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RACES), help="the rows to run")
    parser.add_argument("--inputs", default="".join(INPUTS), help="the letters of the columns to run")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    for dtype in "float32", "float64":
        warm_up = Input.of(40, 1000, dtype, "F", {})
        for name in args.names:
            with suppress(NotImplementedError):
                for function in filter(None, RACES[name](warm_up)[:2]):
                    function()
    table = {name: [] for name in args.names}
    for letter in args.inputs:
        data = Input.of(*INPUTS[letter][1:])
        for name, cells in table.items():
            cell, times = ratio(RACES[name], data)
            cells.append(cell)
            print(f"{letter} {name}: {cell} ({times})", flush=True)
    print(f"\n{machine()}\n\n| | {' | '.join(args.inputs)} |\n|---|{'--:|' * len(args.inputs)}")
    print("\n".join(f"| `{name}` | {' | '.join(cells)} |" for name, cells in table.items()))
    print("\n".join(f"- {letter}: {INPUTS[letter][0]}" for letter in args.inputs))
