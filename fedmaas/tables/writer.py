"""CSV that is safe to open in a spreadsheet, and that the reader gives back unchanged."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from fedmaas.files import replace_file

GUARDED = r"['\s]*[-=+@]"
"""Text that starts like a formula gets an apostrophe before it, which the reader takes off."""


def write_table(path: Path | str, columns: Mapping[str, Iterable[Any]]) -> None:
    """Write equally long columns. None, NaN and NaT become empty cells.

    The file appears whole or not at all.
    """
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    rows.writerow(map(_cell, columns))
    rows.writerows(zip(*(map(_cell, _plain(column)) for column in columns.values()), strict=True))
    replace_file(Path(path), text.getvalue().encode())


def _plain(column: Iterable[Any]) -> Iterable[Any]:
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        return list(column.astype("datetime64[us]").astype(datetime))
    return column


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return f"'{value}" if re.match(GUARDED, value) else value
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    return str(value).removesuffix(".0")
