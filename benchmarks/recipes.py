"""Each paper's recipe, nested estimate included, on simulated data of that paper's size."""

import time

import gpusel
from timing import chosen

# The data, and the limit in minutes on two cores.
PAPERS = {
    "enrank": ({"n_samples": 140, "n_features": 49_576}, 10),
    "sirrfe": ({"n_samples": 86, "n_features": 54_613, "n_classes": 4}, 10),
    "methylome": ({"n_samples": 158, "n_features": 485_577, "paired": True}, 10),
    "drpt": ({"n_samples": 77, "n_features": 16_313, "missing_rate": 0.001}, 10),
    "mcfs": ({"n_samples": 313, "n_features": 20_254}, 30),
}

if __name__ == "__main__":
    print("| Recipe | Size | Time | CPU time | Limit |\n|---|---|--:|--:|--:|")
    for recipe, (shape, minutes) in chosen(PAPERS, __doc__).items():
        data = gpusel.simulate(**shape)
        wall, cpu = time.perf_counter(), time.process_time()
        gpusel.discover(data.X, data.y, recipe=recipe, device="cpu")
        times = f"{time.perf_counter() - wall:.0f} s | {time.process_time() - cpu:.0f} s | {minutes} min"
        print(f"| `{recipe}` | {shape['n_samples']} × {shape['n_features']:,} | {times} |", flush=True)
