"""Running the runs of a study or a backtest in parallel, each in a process of its own."""

import json
import multiprocessing
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from pno_lightning.errors import NOT_APPLICABLE, InputError
from pno_lightning.files import write_result, writing
from pno_lightning.progress import progress
from pno_lightning.studies.grid import Run, Study

RESULT, LOG = "result.json", "log.txt"
# What a run would import later on; torch's optimisers import its compiler.
SLOW_IMPORTS = ["sklearn.datasets", "torch._dynamo"]


@contextmanager
def locked(folder: Path, job: str) -> Iterator[None]:
    """Have the folder to oneself."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0):
            yield
    except Timeout:
        raise InputError(
            f"another {job} is running in {folder}. Wait, or use another folder."
        ) from None


class ParallelRunner:
    """Runs what `folder` doesn't hold yet. A subclass defines `execute`.

    Args:
        imports: The modules that every run needs.
    """

    leaves_out = False  # whether a method that doesn't apply is no failure

    def __init__(self, folder: Path, workers: int, imports: list[str]) -> None:
        self.folder, self.workers, self.imports = folder, workers, imports
        # A worker would otherwise see the environment as it was when the fork server started.
        self.environment = dict(os.environ)
        self.left_out: set[str] = set()

    def execute(self, run: Run, place: Path) -> None:
        """Do the run, and as the last thing write its `RESULT` there."""
        raise NotImplementedError

    def place(self, run: Run) -> Path:
        return self.folder / "runs" / run.folder_name

    def result(self, run: Run) -> dict[str, Any] | None:
        path = self.place(run) / RESULT
        return json.loads(path.read_bytes()) if path.exists() else None

    def run_all(self, runs: list[Run]) -> dict[str, str]:
        """Returns the error of each failed run by its folder's name."""
        waiting = [run for run in reversed(runs) if self.result(run) is None]
        threads = max(1, torch.get_num_threads() // max(1, min(self.workers, len(waiting))))
        context = self._context()
        active: dict[Any, tuple[Any, Run, str | None]] = {}
        gpus = _visible_gpus()
        errors = {}
        try:
            with progress("Finished", len(runs), "run", len(runs) - len(waiting)) as advance:
                while waiting or active:
                    while waiting and len(active) < self.workers:
                        run = waiting.pop()
                        busy = [gpu for _, _, gpu in active.values()]
                        gpu = min(gpus, key=busy.count) if gpus and run.takes_any_gpu else None
                        process = context.Process(target=self._work, args=(run, threads, gpu))
                        process.start()
                        active[process.sentinel] = process, run, gpu
                    for sentinel in wait(active):
                        process, run, _ = active.pop(sentinel)
                        process.join()
                        if self.leaves_out and process.exitcode == NOT_APPLICABLE:
                            self.left_out.add(run.folder_name)
                        elif self.result(run) is None:
                            errors[run.folder_name] = error = self._error(run, process.exitcode)
                            tqdm.write(
                                f"Failed: {run.label}: {error} (see {self.place(run) / LOG})",
                                sys.stderr,
                            )
                        advance(1)
        finally:
            for process, _, _ in active.values():
                process.kill()
        return errors

    def _context(self) -> Any:
        """Forking from a server that has the imports done saves seconds a run."""
        if "forkserver" not in multiprocessing.get_all_start_methods():
            return multiprocessing.get_context("spawn")
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([*self.imports, __name__, *SLOW_IMPORTS])
        return context

    def _work(self, run: Run, threads: int, gpu: str | None) -> None:
        place = self.place(run)
        place.mkdir(parents=True, exist_ok=True)
        with (place / LOG).open("a") as log:
            for stream in (sys.__stdout__, sys.__stderr__):
                os.dup2(log.fileno(), stream.fileno())  # type: ignore[union-attr]
        os.environ.update(self.environment | {"WANDB_NAME": run.label})
        if gpu is not None:  # CUDA reads this when it is first used
            os.environ["CUDA_VISIBLE_DEVICES"] = gpu
        torch.set_num_threads(threads)
        self.execute(run, place)

    def _error(self, run: Run, code: int) -> str:
        if code < 0:
            return f"killed by signal {-code}; if memory ran out, use fewer workers"
        log = self.place(run) / LOG
        lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
        own = [line for line in lines[-3:] if line.startswith("pno: error: ")]
        return (own or lines or [f"exit code {code}"])[-1].removeprefix("pno: error: ")


class Runner(ParallelRunner):
    """For a study. `fit` takes options, and returns its run's folder."""

    def __init__(
        self, study: Study, folder: Path, fit: Callable[[list[str]], Path], workers: int
    ) -> None:
        super().__init__(folder, workers, [fit.__module__])
        self.study, self.fit, self.leaves_out = study, fit, study.verdict
        self.environment["WANDB_RUN_GROUP"] = study.path.stem

    def execute(self, run: Run, place: Path) -> None:
        start = time.perf_counter()
        fixed = ["--then_test=true", "--trainer.enable_progress_bar=false"]
        folder = self.fit([*run.args, *fixed, f"--trainer.default_root_dir={place}"])
        result = {"folder": folder.name, "seconds": time.perf_counter() - start}
        write_result(place / RESULT, json.dumps(result))
        if not self.study.keep_checkpoints:
            shutil.rmtree(folder / "checkpoints", ignore_errors=True)


def _visible_gpus() -> list[str]:
    """Their names for `CUDA_VISIBLE_DEVICES`, where there are several to choose from."""
    count = torch.cuda.device_count()
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = chosen.split(",") if chosen else map(str, range(count))
    return [name.strip() for name in names][:count] if count > 1 else []
