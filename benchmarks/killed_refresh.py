"""Run a command, and kill it with its JVM at its Nth step on storage: killed_refresh.py N ARGUMENTS

With N = 0 it runs to the end, and prints how many steps there were.
"""

import os
import signal
import sys
import threading

from hopscale.cli.main import main
from hopscale.engine import workspace, writing
from hopscale.engine.locations import Location

LAST, steps = int(sys.argv[1]), 0


def kill():
    os.killpg(0, signal.SIGKILL)


def counted(owner, name, cut_short):
    whole = getattr(owner, name)

    def step(*arguments, **options):
        global steps
        if (steps := steps + 1) == LAST:
            cut_short(whole, *arguments)
            kill()
        return whole(*arguments, **options)

    setattr(owner, name, step)


def while_spark_writes(write, *arguments):
    threading.Timer(0.15, kill).start()
    write(*arguments)


os.setsid()
counted(Location, "write_text", lambda write, file, text: write(file, text[: len(text) // 2]))
for name in ("delete", "move_to"):
    counted(Location, name, lambda *_: None)
for module in (workspace, writing):
    counted(module, "stoppably", while_spark_writes)
main(sys.argv[2:])
print(steps)
