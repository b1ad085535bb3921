"""Showing inherited settings in `help`, although each is written once."""

import inspect
import re

ARGUMENTS = re.compile(r"^Args:\n((?:    .*\n)+)", re.MULTILINE)
ENTRY = re.compile(r"^    (\w+): .*\n(?:        .*\n)*", re.MULTILINE)


def document_inherited_settings(cls: type, without: tuple[str, ...] = ()) -> None:
    """Add the `Args` of the class's bases to its own."""
    entries: dict[str, str] = {}
    for owner in cls.__mro__:
        if owner.__module__.startswith("pno_lightning.") and (
            found := ARGUMENTS.search(_doc(owner))
        ):
            for entry in ENTRY.finditer(found[1]):
                entries.setdefault(entry[1], entry[0])
    listed = "".join(text for name, text in entries.items() if name not in without)
    summary, heading, example = ARGUMENTS.sub("", _doc(cls)).partition("Example:\n")
    cls.__doc__ = f"{summary.rstrip()}\n\nArgs:\n{listed}\n{heading}{example}"


def _doc(cls: type) -> str:
    return inspect.cleandoc(cls.__doc__ or "") + "\n"
