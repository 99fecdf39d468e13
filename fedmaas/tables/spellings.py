"""SQL that reads text, numbers and dates as people spell them, and gives NULL for anything else."""

import re
from collections.abc import Iterable

from fedmaas.tables.writer import GUARDED

_WITH_POINT = r"[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][-+]?\d+)?"
_WITH_COMMA = r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?"
EITHER_MARK = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
"""1,234 and 1.234 are a thousand in one country and one in the next."""
YEAR_LAST = r"^\s*(\d{1,2})([-/.])(\d{1,2})[-/.](\d{4}|\d{2})\b"

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%y", "%d-%b-%Y")


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def trimmed(cell: str) -> str:
    return f"trim({cell}, ' \t\r\n\u00a0')"


def text(cell: str, stored: str) -> str:
    if stored in ("DOUBLE", "FLOAT"):  # Data frames store ids as floats once one is missing.
        return rf"regexp_replace(nullif({cell}, 'nan')::VARCHAR, '\.0$', '')"
    if stored != "VARCHAR":
        return f"{cell}::VARCHAR"
    guard = literal(f"^'({GUARDED})")
    tidy = rf"nullif(regexp_replace(nfc_normalize({trimmed(cell)}), {guard}, '\1'), '')"
    return f"CASE WHEN regexp_full_match({cell}, '[0-9A-Za-z]+') THEN {cell} ELSE {tidy} END"


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells prove, if they prove just one."""
    marks = set()
    for cell in (cell.strip() for cell in cells if "," in cell or "." in cell):
        point, comma = re.fullmatch(_WITH_POINT, cell), re.fullmatch(_WITH_COMMA, cell)
        if bool(point) != bool(comma):
            marks.add("." if point else ",")
    return marks.pop() if len(marks) == 1 else None


def number(cell: str, mark: str | None, plain_point: bool) -> str:
    """`mark` settles what could be either. With `plain_point`, 1.234 needs no settling."""
    readings = [
        f"WHEN regexp_full_match(s, '{_WITH_POINT}') THEN replace(s, ',', '')",
        f"WHEN regexp_full_match(s, '{_WITH_COMMA}') THEN translate(s, ',.', '.')",
    ]
    if mark == ",":
        readings.reverse()
    elif mark is None:
        readings.insert(0, f"WHEN regexp_full_match(s, '{EITHER_MARK}') THEN NULL")
    bare = rf"regexp_replace({trimmed(cell)}, '[ ''\x{{a0}}\x{{202f}}](\d{{3}})', '\1', 'g')"
    spelled = f"[CASE {' '.join(readings)} END FOR s IN [{bare}]][1]"
    quick = cell if plain_point else f"CASE WHEN NOT contains({cell}, '.') THEN {cell} END"
    return f"coalesce(try_cast({quick} AS DOUBLE), try_cast({spelled} AS DOUBLE))"


def time(cell: str, day_first: bool | None) -> str:
    dates = [*_NAMED_MONTHS, "%Y-%m-%d", "%Y.%m.%d", "%Y/%m/%d"]
    if day_first is not None:
        order = ("%d", "%m") if day_first else ("%m", "%d")
        dates = [mark.join((*order, year)) for mark in "/.-" for year in ("%y", "%Y")] + dates
    formats = ", ".join(literal(date + clock) for date in dates for clock in _CLOCKS)
    spaced = rf"regexp_replace(replace({trimmed(cell)}, ',', ''), '(\d)T(\d)', '\1 \2')"
    # The cast alone would take 01-02-21 for the year 1.
    return (
        rf"coalesce(CASE WHEN regexp_matches({cell}, '^\s*\d{{4}}') "
        f"THEN try_cast({cell} AS TIMESTAMP) END, try_strptime({spaced}, [{formats}]))"
    )
