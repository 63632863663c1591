"""Each CUDA kernel's registers, spills and use of float64, from ptxas. It needs no GPU."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import nvidia
import pytest

sys.path.append(str(Path(__file__).parents[2] / "tests/gpu"))
from test_ptx import KERNELS, compile_ptx, record_variants

PTXAS = next(path for root in nvidia.__path__ for path in Path(root).rglob("ptxas"))
ARITHMETIC = r"\b(?:add|sub|mul|fma|div|sqrt|rcp)(?:\.\w+)*\.f(32|64)\b"


def resources(ptx):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [PTXAS, "-v", "-arch=sm_90", "kernel.ptx"]
        log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    figures = r"Used (\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes stack frame"
    widths = re.findall(ARITHMETIC, ptx)
    return *(max(map(int, re.findall(one, log))) for one in figures), widths.count("64"), widths.count("32")


if __name__ == "__main__":
    print("| Kernel | Registers | Spilled bytes | Stack bytes | float64 operations | float32 operations |")
    print("|---|--:|--:|--:|--:|--:|")
    with pytest.MonkeyPatch.context() as patch:
        for name, variants in sorted(record_variants().items()):
            rows = [resources(compile_ptx(KERNELS[name], *one, (9, 0), patch)) for one in variants]
            print(f"| {name} | " + " | ".join(str(max(column)) for column in zip(*rows, strict=True)) + " |")
