"""Dates that are all written in one plain form, read at once from their digits.

This is a short cut. It reads nothing that `dates` would read otherwise, and leaves all doubt to it.
"""

import re

import numpy as np
import pyarrow as pa

FORM = re.compile(
    rb"(?:0000-00-00|(?P<year_last>00(?P<mark>[./-])00(?P=mark)0000))"
    rb"(?P<time>[ T]00:00(?::00(?:\.0{1,9})?)?)?(?(time)(?P<offset>Z|[-+]00:?00)?)"
)
DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
YEAR_LAST = {True: [6, 7, 8, 9, 2, 3, 4, 5, 0, 1], False: [6, 7, 8, 9, 2, 0, 1, 5, 3, 4]}
EARLIEST, LATEST = np.datetime64("1900", "us"), np.datetime64("2100", "us")


def uniform_dates(text: pa.Array, day_first: bool | None) -> tuple[np.ndarray, np.ndarray] | None:
    """Each cell's local time and its minutes ahead of UTC, or None if they aren't so simple."""
    _, bounds, letters = text.buffers()
    kind = np.int64 if pa.types.is_large_string(text.type) else np.int32
    ends: np.ndarray = np.frombuffer(bounds, kind, text.offset + len(text) + 1)[text.offset :]
    width = int(ends[1] - ends[0])
    if text.null_count or not width or (ends[1:] - ends[:-1] != width).any():
        return None
    written = bytes(memoryview(letters)[ends[0] : ends[-1]])
    shapes = written.translate(DIGITS_AS_ZEROS)
    form = FORM.fullmatch(shapes[:width])
    if not form or shapes != shapes[:width] * len(text):
        return None
    given = np.frombuffer(written, np.uint8).reshape(-1, width)
    iso = given[:, : max(form.end("time"), 10)].copy()
    if form["year_last"]:
        if day_first is None or (form["mark"] == b"." and not day_first) or b"T" in form[0]:
            return None
        iso[:, :10] = given[:, YEAR_LAST[day_first]]
        iso[:, 4] = iso[:, 7] = ord("-")
    try:
        local = np.array(iso.view(f"S{iso.shape[1]}")[:, 0].tolist(), "datetime64[us]")
    except ValueError:  # such as a 13th month
        return None
    if local.min() < EARLIEST or local.max() >= LATEST:
        return None
    return local, _offsets(given, form)


def _offsets(given: np.ndarray, form: re.Match[bytes]) -> np.ndarray:
    if (offset := form["offset"]) in (None, b"Z"):
        return np.full(len(given), 0.0 if offset else np.nan)
    start = form.start("offset")
    minutes = (given[:, [start + 1, start + 2, -2, -1]] - ord("0")) @ np.array([600.0, 60, 10, 1])
    return 0 - minutes if offset.startswith(b"-") else minutes
