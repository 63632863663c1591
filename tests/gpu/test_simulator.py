"""Every kernel, several lanes wide in Numba's simulator, equals the CPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpusel.study.selfcheck import CHECKS

pytest.importorskip("numba_cuda")


def simulate(*args):
    script = Path(__file__).with_name("simulator.py")
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    return subprocess.run([sys.executable, script, *args], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", CHECKS)
def test_simulated_kernels_equal_the_cpu(name):
    run = simulate(name)
    assert run.stdout.strip() == "equal", run.stdout + run.stderr


def test_a_block_of_one_warp_equals_the_cpu():
    run = simulate("lr", "--one-warp")
    assert run.stdout.strip() == "equal", run.stdout + run.stderr


def test_the_simulator_notices_missing_barriers():
    run = simulate("sirrfe", "--without-barriers")
    assert "different" in run.stdout or "tid=" in run.stderr
