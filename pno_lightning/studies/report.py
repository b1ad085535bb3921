"""Writing a study's files, and logging them to W&B if its runs did."""

from pathlib import Path

import pandas as pd
import yaml

from pno_lightning.errors import require_choice
from pno_lightning.files import as_csv, write_result
from pno_lightning.studies import plots, tables
from pno_lightning.studies.grid import Run
from pno_lightning.studies.results import collect, run_folder
from pno_lightning.studies.runner import Runner
from pno_lightning.studies.verdict import verdict


def write_report(runner: Runner, runs: list[Run], errors: dict[str, str]) -> str:
    """Write the CSV files, the table and the plots. Returns the table."""
    study, folder = runner.study, runner.folder
    left_out = dict.fromkeys(r.levels["method"] for r in runs if r.folder_name in runner.left_out)
    runs = [run for run in runs if run.folder_name not in runner.left_out]
    results, curves = collect(runner, runs, errors)
    write_result(folder / "results.csv", as_csv(results))
    finished = next(filter(None, (run_folder(runner, run) for run in runs)), None)
    if finished is None:
        return ""
    for metric in study.metrics:
        require_choice("metric", metric, results.select_dtypes("number"))
    summary = tables.summarize(study, results, folder)
    table = tables.as_markdown(study, summary)
    if left_out:
        names = tables.escaped(", ".join(map(str, left_out)))
        table += f"\nLeft out, since they don't apply: {names}.\n"
    if study.verdict:
        table += verdict(study, results, folder)
    write_result(folder / "summary.csv", as_csv(summary))
    write_result(folder / "table.md", table)
    if len(curves):
        write_result(folder / "curves.csv", as_csv(curves))
    drawn = [plots.draw(study, plot, results, curves, folder) for plot in study.plots]
    _log_to_wandb(
        runner, finished, {"results": results, "summary": summary}, list(filter(None, drawn))
    )
    return table


def _log_to_wandb(
    runner: Runner, example: Path, frames: dict[str, pd.DataFrame], images: list[Path]
) -> None:
    """One more run in the study's group, with the W&B settings of the run in `example`."""
    loggers = yaml.safe_load((example / "config.yaml").read_bytes())["trainer"]["logger"]
    for logger in loggers if isinstance(loggers, list) else [loggers]:
        if not (isinstance(logger, dict) and logger["class_path"].endswith(".WandbLogger")):
            continue
        import wandb

        given, name = logger["init_args"] | logger.get("dict_kwargs", {}), runner.study.path.stem
        with wandb.init(
            project=given.get("project") or "lightning_logs",  # WandbLogger's default
            entity=given.get("entity"),
            mode="offline" if given.get("offline") else given.get("mode"),
            group=given.get("group") or name,
            name=f"{name} report",
            job_type="report",
            dir=runner.folder.absolute(),
        ) as run:
            logged: dict[str, object] = {
                key: wandb.Table(dataframe=frame) for key, frame in frames.items()
            }
            run.log(logged | {path.stem: wandb.Image(str(path)) for path in images})
