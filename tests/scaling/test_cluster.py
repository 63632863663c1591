"""Against a real cluster of two worker processes."""

import json
import os
import signal
import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import get_task_stream
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app
from gpusel.core import sharing
from gpusel.io import reader
from gpusel.selectors import MCFS, Anova
from samples import UNPAIRED, assert_same_study, classes

X, Y = classes(30, 400, k=3, missing=0.02)
SMALL = {"cv": 3, "inner_cv": 2, "max_size": 4, "device": "cpu"}


@pytest.fixture(scope="module")
def client():
    with gpusel.local_cluster(2, "cpu") as client:
        yield client


@pytest.fixture(params=["by folds", "by columns"])
def layout(request, client, monkeypatch):
    if request.param == "by columns":
        limit = min(w["memory_limit"] for w in client.scheduler_info(n_workers=-1)["workers"].values())
        monkeypatch.setattr(sharing, "WORKER_SHARE", 0.9 * X.nbytes / limit)
    return request.param


def test_both_workers_take_part(client, layout):
    with get_task_stream(client) as stream:
        found = gpusel.discover(X, Y, permutations=6, client=client, **SMALL)
    assert_same_study(found, gpusel.discover(X, Y, permutations=6, **SMALL))
    assert len({task["worker"] for task in stream.data}) == 2


@pytest.mark.parametrize("method", [*UNPAIRED, "variance:100,anova:30,sirrfe"])
def test_every_method_equals_one_process(client, layout, method):
    options = {**SMALL, "cv": 2, "sizes": [3]}
    found = gpusel.discover(X, Y, method, client=client, **options)
    assert_same_study(found, gpusel.discover(X, Y, method, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"preprocess": "log2,quantile"},
        {"preprocess": "max-missing:0.1,impute-knn,zscore"},
        {"covariates": np.sin(np.arange(30)), "batch": np.arange(30) % 2},
        {"method": "anova|ridge", "classifier": "lr,svm", "groups": np.arange(30) // 2},
    ],
    ids=lambda options: ",".join(options),
)
def test_other_steps_equal_one_process(client, layout, options):
    found = gpusel.discover(X, Y, client=client, **options, **SMALL)
    assert_same_study(found, gpusel.discover(X, Y, **options, **SMALL))


@pytest.mark.parametrize("kind", ["frame", "dask", "store"])
def test_rank_and_ifs_take_any_matrix(client, layout, kind, tmp_path, monkeypatch):
    plain = given = pd.DataFrame(X).add_prefix("f").add_prefix("s", axis=0)
    if kind == "dask":
        plain, given = X, da.from_array(X, (30, 64))
    elif kind == "store":
        monkeypatch.setattr(reader, "LOADED_BYTES", 0)
        plain.to_csv(tmp_path / "m.csv")
        given = gpusel.read(gpusel.convert(tmp_path / "m.csv", tmp_path / "m.zarr", samples_in="rows")).X
        plain = given[given.columns]
    for call, options in (gpusel.rank, {"permutations": 20}), (gpusel.ifs, {"cv": 3, "sizes": [2, 5]}):
        found = call(given, Y, client=client, device="cpu", **options)
        pd.testing.assert_frame_equal(found, call(plain, Y, device="cpu", **options))


def test_projections_are_spread(client, monkeypatch):
    """Which worker gets a short task is the scheduler's choice, so only the tasks are counted."""
    tasks, submit = [], client.submit
    monkeypatch.setattr(client, "submit", lambda *task, **how: tasks.append(task) or submit(*task, **how))
    found = gpusel.rank(X, Y, MCFS(n_projections=301), client=client, device="cpu")
    pd.testing.assert_frame_equal(found, gpusel.rank(X, Y, MCFS(n_projections=301), device="cpu"))
    assert len(tasks) == 2


def test_the_matrix_is_sent_once(client, layout, monkeypatch):
    sent, scatter, wide = [], client.scatter, np.tile(X, 30)
    monkeypatch.setattr(sharing, "WORKER_SHARE", 30 * sharing.WORKER_SHARE)
    monkeypatch.setattr(client, "scatter", lambda data, **how: sent.append(data) or scatter(data, **how))
    gpusel.discover(wide, Y, permutations=4, client=client, **SMALL)
    assert sum(piece.source.nbytes for piece in sent if not isinstance(piece, bytes)) == wide.nbytes
    assert max(len(work) for work in sent if isinstance(work, bytes)) < wide.nbytes / 2


def test_a_worker_may_be_killed_midway(client, layout, tmp_path):
    parent, fuse = os.getpid(), tmp_path / "fuse"

    def die_once(block):
        if os.getpid() != parent and not fuse.exists():
            fuse.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block.view[:, 0, :]

    class Fatal(Anova):
        def select(self, sets, k):
            sets.matrix.map_columns(die_once)
            return super().select(sets, k)

    found = gpusel.discover(X, Y, Fatal(), permutations=3, client=client, **SMALL)
    assert fuse.exists()
    assert_same_study(found, gpusel.discover(X, Y, Fatal(), permutations=3, **SMALL))
    client.wait_for_workers(2)


def test_an_error_on_a_worker_names_the_feature(client, layout):
    frame = pd.DataFrame(X).add_prefix("f")
    frame.iloc[3, 390] = -1
    with pytest.raises(gpusel.InputError, match="'f390'"):
        gpusel.discover(frame, Y, "chi2", client=client, **SMALL)


def test_it_listens_on_loopback_only(client):
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    open_ports = [c.laddr for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert {address.ip for address in open_ports} == {"127.0.0.1"}


def test_the_command_joins_or_starts_a_cluster(client, tmp_path):
    data = gpusel.simulate(30, 100)
    data.X.T.to_csv(tmp_path / "m.csv")
    data.samples.to_csv(tmp_path / "s.csv")
    (tmp_path / "scheduler.json").write_text(json.dumps({"address": client.scheduler.address}))
    rank = ["rank", f"{tmp_path}/m.csv", "--samples", f"{tmp_path}/s.csv", "--label", "label"]
    rank += ["--method", "mcfs(n_projections=50)", "--top", "3", "--device", "cpu"]

    def features(output):
        return [line.split()[0] for line in output.splitlines()]

    expected = features(CliRunner().invoke(app, rank).stdout)
    assert len(expected) == 4
    for where in client.scheduler.address, f"{tmp_path}/scheduler.json":
        assert features(CliRunner().invoke(app, [*rank, "--scheduler", where]).stdout) == expected
    own = subprocess.run([sys.executable, "-m", "gpusel", *rank, "--workers", "2"], capture_output=True)
    assert features(own.stdout.decode()) == expected
    assert b"Traceback" not in own.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--workers", "many"], "number or 'all'"),
        (["--workers", "0"], "at least 1"),
        (["--workers", "2", "--scheduler", "s.json"], "not both"),
        (["--scheduler", "absent.json"], "does not exist"),
    ],
)
def test_bad_cluster_options_are_named(options, message):
    result = CliRunner().invoke(app, ["rank", "m.csv", "--label", "y", *options])
    assert result.exit_code == 2
    assert message in result.stderr


def test_importing_loads_nothing_of_cuda():
    code = "import sys, gpusel.api, gpusel.cli, gpusel.core.sharing; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"cupy", "cuml", "numba.cuda", "dask_cuda", "gpusel_kernels.cuda"}.isdisjoint(loaded.split())
