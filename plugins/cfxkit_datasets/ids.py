"""One spelling for each ID, where pandas or a spreadsheet has rewritten some as numbers."""

import re
from decimal import Decimal
from typing import Any

import pandas as pd

from cfxkit_datasets.columns import Table
from cfxkit_datasets.values import matches, refuse

LOST_DIGITS = (
    "was stored as a rounded number, so different IDs may have become one. "
    "Export or load the column as text, from a source that has all its digits."
)
_AS_FLOAT = r"-?(?:0|[1-9]\d*)[.,]0{1,2}|-?\d+\.0{4,}"
_SCIENTIFIC = r"\d(?:[.,]\d+[eE]\+?|[eE]\+)\d\d?"
_EXACT_FLOATS = 2**53
_SMALLEST_ROUNDED_BY_SPREADSHEETS = 10**11


def unify_ids(tables: list[Table], role: str) -> None:
    """Rewrites the role's column in the tables, of which the first is the log.

    IDs stay as written unless one number has several spellings, or the log's are all floats.
    """
    spellings = [_distinct(table.cells[role]) for table in tables]
    wholes = [_whole_numbers(ids, table, role) for ids, table in zip(spellings, tables, strict=True)]
    # A RecBole model knows the IDs of its .inter file exactly as they are written.
    all_floats = len(wholes[0]) == len(spellings[0]) and not tables[0].where.endswith(".inter")
    if any(wholes) and (all_floats or _spelled_twice(spellings, wholes)):
        for table, renamed in zip(tables, wholes, strict=True):
            _rename(table, role, renamed)
        spellings = [_distinct(table.cells[role]) for table in tables]
    for table, ids in zip(tables[1:], spellings[1:], strict=True):
        _rename(table, role, _with_the_log_s_zeros(ids, spellings[0]))


def _distinct(column: "pd.Series[Any]") -> "pd.Series[str]":
    is_coded = isinstance(column.dtype, pd.CategoricalDtype)
    ids = column.cat.categories if is_coded else column.unique()
    return pd.Series(ids[ids != ""], dtype="string[pyarrow]")


def _whole_numbers(ids: "pd.Series[str]", table: Table, role: str) -> dict[str, str]:
    """The digits of each ID that is a whole number written as a float, such as 7.0 or 1e+05."""
    digits = {}
    for text in ids[matches(ids, f"{_AS_FLOAT}|{_SCIENTIFIC}")].tolist():
        number = Decimal(text.replace(",", "."))
        if number != int(number):
            continue
        if _is_rounded(text, number):
            refuse(table.cells[role], table.cells[role] == text, table.where, LOST_DIGITS)
        digits[text] = str(int(number))
    return digits


def _is_rounded(text: str, number: Decimal) -> bool:
    if abs(number) >= _EXACT_FLOATS:
        return True
    length = len(str(int(number)))
    if len(number.as_tuple().digits) >= length:
        return False
    # R writes 100000 as 1e+05, because that is shorter. Spreadsheets write a capital E.
    is_short_form = "e" in text and len(text) < length and number < _SMALLEST_ROUNDED_BY_SPREADSHEETS
    return not is_short_form


def _spelled_twice(spellings: list["pd.Series[str]"], wholes: list[dict[str, str]]) -> bool:
    written = set().union(*(ids.tolist() for ids in spellings))
    digits = {text: whole for renamed in wholes for text, whole in renamed.items()}
    numbers = {re.sub(r"^0+(?=\d+$)", "", text) for text in written - digits.keys()}
    return len(set(digits.values())) < len(digits) or not numbers.isdisjoint(digits.values())


def _with_the_log_s_zeros(ids: "pd.Series[str]", in_log: "pd.Series[str]") -> dict[str, str]:
    """Where only one of two tables has kept leading zeros, the log's spelling of the other's IDs."""
    if matches(ids, r"0\d+").any() == matches(in_log, r"0\d+").any():
        return {}
    logged = _by_number(in_log)
    return {
        text: logged[number] for number, text in _by_number(ids).items() if logged.get(number, text) != text
    }


def _by_number(ids: "pd.Series[str]") -> dict[str, str]:
    """The IDs that are digits, by their digits without leading zeros. 007 beside 7 is left out."""
    ids = ids[matches(ids, r"\d+")]
    numbers = ids.str.lstrip("0")
    alone = ~numbers.duplicated(keep=False)
    return dict(zip(numbers[alone].tolist(), ids[alone].tolist(), strict=True))


def _rename(table: Table, role: str, renamed: dict[str, str]) -> None:
    if renamed:
        table.cells[role] = table.cells[role].map(lambda text: renamed.get(text, text))
