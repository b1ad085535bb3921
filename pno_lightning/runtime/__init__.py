"""Running a method under a Trainer: callbacks, checkpoints, and scores across processes."""
