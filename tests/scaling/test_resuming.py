import errno
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import gpusel
from gpusel.core import memory
from gpusel.study import nested
from samples import assert_same_study, classes

X, Y = classes(30, 80)
SMALL = {"cv": 5, "inner_cv": 2, "max_size": 4, "device": "cpu"}


@pytest.fixture
def computed(monkeypatch):
    """The folds that were computed. The run stops once there are `limit` of them."""

    class Folds(list):
        limit = None

    folds, run_parents = Folds(), nested.run_parents

    def counting(procedure, cohort, parents, *rest):
        if len(folds) == folds.limit:
            raise KeyboardInterrupt
        folds.extend(range(parents.parent_count))
        return run_parents(procedure, cohort, parents, *rest)

    monkeypatch.setattr(nested, "run_parents", counting)
    return folds


def test_finished_folds_are_reused(tmp_path, computed):
    computed.limit = 2
    with pytest.raises(KeyboardInterrupt):
        gpusel.discover(X, Y, checkpoint=tmp_path, **SMALL)
    computed.limit = None
    resumed = gpusel.discover(X, Y, checkpoint=tmp_path, **SMALL)
    assert len(computed) == 5 + 1
    assert_same_study(resumed, gpusel.discover(X, Y, **SMALL))


@pytest.mark.parametrize(
    "change",
    [
        {"X": np.where(X[7, 41] == X, np.nextafter(X, 99), X)},
        {"X": X[:, ::-1]},
        {"X": X[[1, 0, *range(2, 30)]]},
        {"y": np.roll(Y, 1)},
        {"groups": np.arange(30) // 2},
        {"covariates": np.sin(np.arange(30))},
        {"classifier": "lr(C=0.37)"},
        {"method": "welch"},
        {"force": [5]},
        {"seed": 1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_changed_input_is_never_resumed(tmp_path, computed, change, caplog):
    given = {"X": X, "y": Y, "checkpoint": tmp_path, **SMALL}
    gpusel.discover(**given)
    gpusel.discover(**given | change)
    assert len(computed) == 2 * 6
    assert "other data or settings" in caplog.text


def test_a_damaged_file_is_computed_again(tmp_path, computed):
    whole = gpusel.discover(X, Y, checkpoint=tmp_path, **SMALL)
    file = min(tmp_path.glob("*.npz"))
    file.write_bytes(file.read_bytes()[:-40])
    assert_same_study(gpusel.discover(X, Y, checkpoint=tmp_path, **SMALL), whole)
    assert len(computed) == 6 + 2


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["killed", "interrupted"])
def test_the_command_resumes_to_the_same_result(tmp_path, stop):
    data, out = gpusel.simulate(40, 300), tmp_path / "out"
    data.X.T.to_csv(tmp_path / "m.csv")
    data.samples.to_csv(tmp_path / "s.csv")
    command = [sys.executable, "-m", "gpusel", "run", "m.csv", "--samples", "s.csv", "--label", "label"]
    command += ["--out", "out", "--permutations", "100", "--max-size", "10", "--cv", "4", "--device", "cpu"]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    ) as first:
        while first.poll() is None and not any(out.glob(".unfinished/*.shuffles.*")):
            time.sleep(0.005)
        first.send_signal(stop)
        assert b"Traceback" not in first.stderr.read()
    assert first.returncode == (130 if stop == signal.SIGINT else -stop)
    assert not (out / "summary.json").exists()

    second = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "shuffles were already done" in second.stderr
    data = gpusel.read(tmp_path / "m.csv", tmp_path / "s.csv", "label")
    expected = gpusel.discover(data.X, data.y, permutations=100, max_size=10, cv=4, device="cpu")
    assert json.loads((out / "summary.json").read_text()) == expected.summary
    assert not (out / ".unfinished").exists()


def test_an_interrupt_ends_work_that_python_cannot():
    code = (
        "import signal, time; from gpusel.cli.interrupt import *; stop_promptly_on_interrupt()\n"
        "signal.signal(signal.SIGINT, lambda *unheard: None); signal.raise_signal(signal.SIGINT)\n"
        "time.sleep(60)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 130


def test_a_full_disk_spoils_no_earlier_result(tmp_path, monkeypatch):
    gpusel.discover(X, Y, **SMALL).save(tmp_path)
    before, room = {file.name: file.read_bytes() for file in tmp_path.iterdir()}, [3]

    def fsync(file):
        room[0] -= 1
        if room[0] < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(gpusel.InputError, match="No space left"):
        gpusel.discover(X, Y, seed=1, **SMALL).save(tmp_path, overwrite=True)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before
    with pytest.raises(gpusel.InputError, match="No space left"):
        gpusel.discover(X, Y, checkpoint=tmp_path / "work", **SMALL)


def test_free_memory_heeds_a_batch_job_s_limit(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "own").write_text("0::/job/step\n")
    (tmp_path / "job/step/memory.max").write_text("max\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "own")
    assert memory.free_memory() > 0
    (tmp_path / "job/memory.max").write_text("1000\n")
    assert memory.free_memory() == 0
