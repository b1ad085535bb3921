"""Has the reference show what `help` shows, which includes a method's inherited settings."""

import inspect
import re

import griffe

import pno_lightning as pno


class AsInHelp(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring is None:
            return
        text = obj.docstring.value
        if obj.name in pno.__all__ and obj.parent and obj.parent.is_module:
            public = getattr(pno, obj.name)
            if public.__module__ == obj.parent.path:
                text = inspect.getdoc(public)
        # Only under the plural does griffe read the lines as a Python session.
        obj.docstring.value = re.sub(r"^Example:$", "Examples:", text, flags=re.MULTILINE)
