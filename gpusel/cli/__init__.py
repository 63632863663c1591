"""The command line. Heavy imports wait inside the commands, so that `--help` is instant."""

import atexit
import gc

from gpusel.cli.commands import app
from gpusel.cli.convert import convert
from gpusel.cli.interrupt import stop_promptly_on_interrupt
from gpusel.cli.predict import predict

app.command()(predict)
app.command()(convert)


def main() -> None:
    # The libraries make many lasting objects. Searching them for cycles, as they load and again at the
    # exit, would take 40% of a short command.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    stop_promptly_on_interrupt()
    app(prog_name="gpusel")
