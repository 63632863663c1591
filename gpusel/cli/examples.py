"""Commands that run on simulated data."""

from pathlib import Path
from typing import Annotated

import typer

import gpusel
from gpusel.cli.options import DeviceName, Overwrite
from gpusel.cli.terminal import emit, reporting

NOISE_SHAPES = (62, 2000), (158, 485_577)


def demo(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write the results here.")] = None,
    overwrite: Overwrite = False,
    device: DeviceName = "auto",
) -> None:
    """Run a whole study on a simulated methylome of 158 samples and 485,577 probes."""
    with reporting():
        from gpusel.core.progress import stage
        from gpusel.io.results import check_destination
        from gpusel.report import list_study_files

        if out is not None:
            check_destination(out, overwrite, list_study_files())
        with stage("Simulating a methylome"):
            data = gpusel.simulate(n_samples=158, n_features=485_577, seed=0)
        study = gpusel.discover(data.X, data.y, data=data, device=device)
        found = len(set(study.panel.features) & set(data.markers))
        emit(str(study))
        emit(f"Found {found} of the {len(data.markers)} planted markers, in a panel of {len(study.panel)}.")
        if out is not None:
            study.save(out, overwrite=overwrite)
            emit(f"Results are in {out}")


def bias(
    runs: Annotated[int, typer.Option(metavar="N", min=1, help="Data sets of each size.")] = 5,
    device: DeviceName = "auto",
) -> None:
    """Show selection bias: the apparent and the nested balanced accuracy on pure noise."""
    with reporting():
        from gpusel.core.progress import silenced, stage

        lines = [f"{'samples × features':20}{'apparent':22}nested"]
        for n, p in NOISE_SHAPES:
            summaries = []
            with stage(f"Studying {runs} sets of {n} × {p:,} noise", runs) as advance, silenced():
                for seed in range(runs):
                    data = gpusel.simulate(n, p, n_markers=0, seed=seed)
                    summaries.append(gpusel.discover(data.X, data.y, device=device).summary)
                    advance(1)
            scores = (
                [s[kind]["balanced_accuracy"]["value"] for s in summaries] for kind in ("apparent", "nested")
            )
            cells = (f"{sum(some) / runs:.2f} ({min(some):.2f} to {max(some):.2f})" for some in scores)
            lines.append(f"{f'{n} × {p:,}':20}" + "   ".join(cells))
        emit("\n".join(lines))
