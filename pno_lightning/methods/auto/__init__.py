"""A race of the library's methods, whose winners decide together."""

from pno_lightning.methods.auto.method import Auto

__all__ = ["Auto"]
