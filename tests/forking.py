"""Python in a process of its own, without the seconds that a fresh one spends on imports."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from helpers import python

PRELOADED = ["pno_lightning.cli.study", "sklearn.datasets", "torch._dynamo", "helpers"]


def forked(*args):
    """`helpers.python` for `-m MODULE`, `-c CODE` or a script, where start-up isn't under test."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return python(*args)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    args = list(map(str, args))
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = context.Process(target=_run, args=(args, dict(os.environ), outputs))
        process.start()
        process.join(240)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(args, 240)
        texts = [path.read_text() for path in outputs]
    return subprocess.CompletedProcess(args, process.exitcode, *texts)


def _run(args, environment, outputs):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    if args[0] == "-m":
        sys.argv = args[1:]
        runpy.run_module(args[1], run_name="__main__", alter_sys=True)
    elif args[0] == "-c":
        sys.argv = ["-c", *args[2:]]
        exec(args[1], {"__name__": "__main__"})
    else:
        sys.argv = args
        runpy.run_path(args[0], run_name="__main__")
