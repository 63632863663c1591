import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gpusel.core.gpu import get_gpu_error

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and get_gpu_error():
        pytest.skip(f"no GPU: {get_gpu_error()}")
    return request.param


@pytest.fixture(scope="session")
def public_data():
    """A folder with `sets/NAME/{matrix.csv.gz,samples.csv}` and `formats/`; see docs/development.md."""
    if not os.environ.get("GPUSEL_TEST_DATA"):
        pytest.skip("GPUSEL_TEST_DATA is not set")
    return Path(os.environ["GPUSEL_TEST_DATA"])
