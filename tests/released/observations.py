"""What a user sees of a checkpoint, through the released manual's names alone.

`write_released.py` records this under the released code, and the tests compare today's with it.
"""

import numpy as np
import torch
from lightning.pytorch import Trainer

import pno_lightning as pno

EPOCHS = 3  # each checkpoint was saved before the second
SAMPLES, ITEMS = 3, 60  # how much of each result is recorded
QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
}


def cheapest_two(values):
    return np.argsort(np.argsort(values)) < 2


def given_again(name):
    """What a checkpoint can't rebuild, as keywords for its method and for its data."""
    if name == "module":
        return {"predictor": torch.nn.Linear(4, 1)}, {}
    if name == "function":
        problem = {"problem": pno.FunctionProblem(cheapest_two, sense="min")}
        return problem, problem
    return {}, {}


def opened(name):
    for_method, for_data = given_again(name)
    return (
        pno.Method.load_from_checkpoint(f"{name}.ckpt", **for_method),
        pno.ProblemData.load_from_checkpoint(f"{name}.ckpt", **for_data),
    )


def results(method, data):
    trainer = Trainer(enable_checkpointing=False, **QUIET)
    (scores,) = trainer.test(method, data, verbose=False)
    first = trainer.predict(method, data)[0]
    columns = {name: first[name][:SAMPLES, :ITEMS].tolist() for name in ("prediction", "decision")}
    return {"scores": scores, **columns}


def as_stored(name):
    return results(*opened(name))


def resumed(name):
    method, data = opened(name)
    trainer = Trainer(max_epochs=EPOCHS, enable_checkpointing=False, **QUIET)
    trainer.fit(method, data, ckpt_path=f"{name}.ckpt")
    return results(method, data)


def tomorrow(name, rows):
    problem = given_again(name)[1]
    decided = pno.predict(f"{name}.ckpt", rows, **problem)
    return {column: decided[column].tolist() for column in ("prediction", "decision")}
