"""Python notices Ctrl-C only between compiled kernels, some of which run for minutes."""

import os
import signal
import socket
import threading
import time

from gpusel.core.cleanup import TERMINATION_SIGNALS, run_cleanup_callbacks

GRACE_SECONDS = 2
STOP_SIGNALS = {signal.SIGINT, *TERMINATION_SIGNALS}


def stop_promptly_on_interrupt() -> None:
    """End the process if it has not ended by itself soon after Ctrl-C or a handled termination signal."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)

    def watch() -> None:
        with reader, writer:
            while (signal_number := reader.recv(1)[0]) not in STOP_SIGNALS:
                pass
            time.sleep(GRACE_SECONDS)
            if os.isatty(2):
                os.write(2, b"\x1b[?25h\n")  # A progress bar has hidden the cursor.
            run_cleanup_callbacks()
            os._exit(128 + signal_number)

    threading.Thread(target=watch, daemon=True).start()
