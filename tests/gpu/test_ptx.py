"""Every kernel compiles for real GPUs, with the argument types and block size that it is launched with."""

import importlib
import pkgutil
from importlib import metadata
from types import SimpleNamespace

import numpy as np
import pytest

import gpusel_kernels
from gpusel.core.device import Device
from gpusel.core.gpu import Gpu
from gpusel.study.selfcheck import CHECKS, Problem
from gpusel_kernels.compiler import Kernel

if not any("nvjitlink" in distribution.name for distribution in metadata.distributions()):
    pytest.skip(
        'the CUDA compiler is not installed: add the extra "cuda12-compiler"', allow_module_level=True
    )

KERNELS = {
    item.name: item
    for module in pkgutil.iter_modules(gpusel_kernels.__path__)
    if module.name != "cuda"
    for item in vars(importlib.import_module(f"gpusel_kernels.{module.name}")).values()
    if isinstance(item, Kernel)
}


class Recorder(Device):
    def __init__(self):
        self.variants = {}

    def _run(self, kernel, workers, args, lanes):
        signature = tuple((np.asarray(arg).dtype.char, np.ndim(arg), True) for arg in args)
        self.variants.setdefault(kernel.name, set()).add((signature, Gpu.lanes if lanes == 1 else lanes))
        super()._run(kernel, workers, args, lanes)


def record_variants():
    """Each kernel's signatures and block sizes."""
    recorder = Recorder()
    for check in CHECKS.values():
        for dtype in ("float32", "float64"):
            check(Problem(24, 30, dtype), recorder)
    return {name: sorted(variants) for name, variants in recorder.variants.items()}


@pytest.fixture(scope="module")
def variants():
    return record_variants()


def compile_ptx(kernel, signature, block_size, capability, monkeypatch):
    from gpusel_kernels import cuda

    gpu = SimpleNamespace(compute_capability=capability)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: gpu)
    return cuda.compile_ptx(kernel, signature, block_size, capability)


def test_the_self_check_launches_every_kernel(variants):
    assert set(variants) == set(KERNELS)


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_compiles_for_sm_80_and_sm_90(name, variants, monkeypatch):
    from gpusel_kernels.cuda import assemble_ptx

    # Every variant is compiled, and the architectures take turns.
    for index in range(max(len(variants[name]), 2)):
        signature, block_size = variants[name][index % len(variants[name])]
        capability = 8 + index % 2, 0
        ptx = compile_ptx(KERNELS[name], signature, block_size, capability, monkeypatch)
        assert f".target sm_{capability[0]}0" in ptx
        # Without these, the CPU's constants would have been compiled in, and all lanes would do all work.
        assert "%tid.x" in ptx
        assert "%ctaid.x" in ptx
        binary = assemble_ptx(ptx, signature, capability)
        assert binary.cubin.startswith(b"\x7fELF")
        assert binary.entry_name.encode() in binary.cubin


def test_reductions_use_warp_shuffles(variants, monkeypatch):
    ptx = compile_ptx(KERNELS["row_moments"], *variants["row_moments"][0], (8, 0), monkeypatch)
    assert "shfl.sync.bfly" in ptx


def test_another_calling_convention_is_refused(variants, monkeypatch):
    from gpusel_kernels.cuda import assemble_ptx

    signature, block_size = variants["transpose"][0]
    ptx = compile_ptx(KERNELS["transpose"], signature, block_size, (8, 0), monkeypatch)
    with pytest.raises(RuntimeError, match="version of numba-cuda is not supported"):
        assemble_ptx(ptx, signature[1:], (8, 0))


def test_code_for_the_cpu_alone_does_not_compile(monkeypatch):
    def sort_array(crew, out):
        out[0] = np.sort(out)[0]

    kernel = SimpleNamespace(body=sort_array)
    with pytest.raises(Exception, match=r"sort|NRT"):
        compile_ptx(kernel, (("d", 1, True),), 128, (8, 0), monkeypatch)
