"""gpusel on the CPU beside its peers, through the public calls, with the answers compared."""

import importlib
import sys
from pathlib import Path

from timing import ROWS, chosen, print_races

if __name__ == "__main__":
    for module in sorted(Path(__file__).parent.glob("rows_*.py"), reverse=True):
        importlib.import_module(module.stem)
    sys.exit(not print_races(chosen(ROWS, __doc__)))
