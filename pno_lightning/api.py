"""Decisions for a table of new rows."""

from pathlib import Path
from typing import Any

import torch

from pno_lightning.checkpoint import rebuild_as
from pno_lightning.data import Table
from pno_lightning.data.table import output
from pno_lightning.errors import CheckpointError, InputError, SampleError
from pno_lightning.methods.base import Method
from pno_lightning.runtime.scores import join
from pno_lightning.spec import rebuild


def predict(method: Method | str | Path, rows: Any, **settings: Any) -> Any:
    """The rows as a DataFrame, with `prediction` and `decision` added. They need no targets.

    Args:
        method: A method that was fitted on a `Table`, or the path of its checkpoint.
        rows: A DataFrame, or the path of a CSV or Parquet file.
        settings: These replace the `Table`'s own, such as `problem` or `encoding`.
    """
    if not isinstance(method, Method):
        given = {"problem": settings["problem"]} if "problem" in settings else {}
        method = Method.load_from_checkpoint(method, **given)
    if not method.data_learned:
        raise InputError("predict needs a method that was fitted on a Table. Others have decide().")
    stored = method.fitted_on["data"]
    try:
        problem = settings.get("problem") or rebuild(stored["init_args"]["problem"])
    except CheckpointError:  # it can't be stored, but the method still holds it
        problem = method.task.problem
    table = rebuild_as(Table, stored, settings | {"path": rows, "problem": problem})
    table.adopt(method.data_learned)
    table.setup("predict")
    method.take_task(table.task)
    was_training = method.training
    try:
        with torch.no_grad():
            batches = (batch.to(method.device) for batch in table.predict_dataloader())
            decided = join(list(map(method.eval().decided, batches)))
    except SampleError as error:
        table.on_exception(error)
        raise
    finally:
        method.train(was_training)
    if hasattr(rows, "columns"):
        return rows.assign(**output.added_columns(table.layout, table.task, decided))
    return output.as_frame(table.layout, table.task, decided)
