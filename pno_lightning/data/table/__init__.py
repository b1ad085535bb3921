"""A user's own table: reading it, laying it out as problem-samples, and writing decisions back."""

from pno_lightning.data.table.module import Table

__all__ = ["Table"]
