"""`pno study`."""

import argparse
from pathlib import Path

import torch

from pno_lightning.cli.commands import Commands
from pno_lightning.cli.messages import short_errors
from pno_lightning.errors import PnoError, require_positive
from pno_lightning.studies.grid import Study
from pno_lightning.studies.report import write_report
from pno_lightning.studies.runner import Runner, locked

DESCRIPTION = "Run a grid of data × method × seed, and write tables and plots."


def study(args: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "pno study",
        description=DESCRIPTION,
        epilog="Any other option goes to each `pno fit`, such as -c configs/logger/wandb.yaml.",
        allow_abbrev=False,
    )
    parser.add_argument("file", type=Path, help="the study's YAML file; it comes first")
    parser.add_argument("--output", type=Path, help="its folder; by default studies/NAME")
    parser.add_argument("--workers", type=int, help="runs at once; by default one a core")
    parser.add_argument("--seeds", type=int, help="how many seeds, in place of the file's")
    options, extra = parser.parse_known_args(args)
    require_positive(workers=options.workers, seeds=options.seeds)
    chosen = Study.read(options.file)
    chosen.seeds = options.seeds or chosen.seeds
    runs = chosen.runs(extra)
    folder = options.output or Path("studies") / options.file.stem
    runner = Runner(chosen, folder, _fit, options.workers or torch.get_num_threads())
    with locked(folder, "study"):
        errors = runner.run_all(runs)
        print(write_report(runner, runs, errors))
    print(f"Results are in {folder}")
    if errors:
        raise PnoError(
            f"{len(errors)} of {len(runs)} runs failed; results.csv has each one's error. "
            "The same command tries them again, and skips the rest."
        )


def _fit(args: list[str]) -> Path:
    with short_errors():
        return Commands(["fit", *args]).folder
