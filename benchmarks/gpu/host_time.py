"""The host's work for each shuffle of the default study of 158 samples. It needs no GPU.

The CPU stands in for the GPU, and the time inside kernels and the adapter's array functions is subtracted.
Operators on device arrays are still counted, and so are kept cheap by a narrow matrix. Launch and transfer
latencies are not counted; there are about as many in a batch of 50 shuffles as in a single study.
"""

import time
from types import SimpleNamespace

import numpy as np

import gpusel
from gpusel.core import threads
from gpusel.core.device import Device

SHUFFLE_COUNT = 110
DEVICE_METHODS = "launch", "take", "full", "scatter", "largest", "contiguous", "multiply_approximately"
DESIGNS = {
    "Independent samples": {},
    "79 subjects": {"groups": np.arange(158) // 2},
}


class TimedDevice(Device):
    prefers_dense_products = True
    batch_bytes = 8 << 30
    block_bytes = 1 << 30

    def __init__(self):
        self.seconds = 0.0
        functions = {
            name: item for name, item in vars(np).items() if callable(item) and not isinstance(item, type)
        }
        self.xp = SimpleNamespace(
            **vars(np) | {name: self.add_timer(item) for name, item in functions.items()}
        )
        for name in DEVICE_METHODS:
            setattr(self, name, self.add_timer(getattr(self, name)))

    def add_timer(self, function):
        def call(*args, **kwargs):
            # Overwriting the total keeps nested calls from counting twice.
            offset = self.seconds - time.perf_counter()
            result = function(*args, **kwargs)
            self.seconds = offset + time.perf_counter()
            return result

        return call


def measure_host_seconds(data, permutations, options):
    device = TimedDevice()
    start = time.perf_counter()
    with threads.one_thread():
        gpusel.discover(
            data.X,
            data.y,
            "forward-ridge(candidates=50)",
            permutations=permutations,
            device=device,
            **options,
        )
    return time.perf_counter() - start - device.seconds


if __name__ == "__main__":
    data = gpusel.simulate(158, 320)
    measure_host_seconds(data, 1, {})
    for name, options in DESIGNS.items():
        seconds = measure_host_seconds(data, SHUFFLE_COUNT, options) - measure_host_seconds(data, 0, options)
        print(f"{name}: {1000 * seconds / SHUFFLE_COUNT:.2f} ms a shuffle")
