import pytest

from gpu.fake_cupy import install_stand_in
from gpusel.core.gpu import get_gpu_error


@pytest.fixture
def fake_gpu(monkeypatch, tmp_path):
    """The state of a pretended GPU, which `device="cuda"` then uses through the real adapter."""
    get_gpu_error.cache_clear()
    yield install_stand_in(monkeypatch, tmp_path / "kernels")
    get_gpu_error.cache_clear()
