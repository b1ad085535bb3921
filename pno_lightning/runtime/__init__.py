"""Processes, callbacks and checkpoints: every use of Lightning's internals."""
