import numpy as np
import pytest

import gpusel
from gpusel.cli.doctor import check_kernels
from gpusel.core.device import Device
from gpusel.core.device_choice import choose_device
from gpusel.core.gpu import get_gpu_error
from gpusel.selectors import Anova
from gpusel.study.selfcheck import CHECKS, matches_cpu
from samples import classes

needs_gpu = pytest.mark.skipif(get_gpu_error() is not None, reason="no GPU")


def test_doctor_catches_a_device_that_computes_wrongly(capsys):
    class Faulty(Device):
        def _run(self, kernel, workers, args, lanes):
            super()._run(kernel, workers, args, lanes)
            if kernel.name == "svm_curve":
                args[-2] += 0.01

    assert not check_kernels(Faulty())
    verdicts = {line[:26].strip(): line[26:] for line in capsys.readouterr().out.splitlines()}
    assert {name for name, verdict in verdicts.items() if verdict != "ok"} == {"svm", "svm-rbf"}


@needs_gpu
@pytest.mark.parametrize("name", CHECKS)
def test_cuda_kernels_equal_the_cpu(name):
    assert matches_cpu(name, choose_device("cuda"))


@needs_gpu
@pytest.mark.parametrize("order", "CF")
def test_cuda_arrays_stay_on_the_gpu(order):
    import cupy

    X, y = classes()
    resident = cupy.asarray(X, order=order)
    kept = Anova(k=5).fit_transform(resident, cupy.asarray(y))
    assert isinstance(kept, cupy.ndarray)
    np.testing.assert_array_equal(kept.get(), Anova(k=5, device="cpu").fit_transform(X, y))
    assert gpusel.discover(resident, y).summary["device"] == "cuda"
    assert gpusel.discover(resident, y, device="cpu").panel == gpusel.discover(X, y, device="cuda").panel
