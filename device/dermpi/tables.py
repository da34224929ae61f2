"""The one reader of spreadsheets, as people really save them."""

import csv
import datetime as dt
import io
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from dermpi.bounded import read_at_most, too_large
from dermpi.errors import DermpiError

MAX_BYTES = 250_000_000
MAX_LINES = 2_000_000  # a spreadsheet has about a million, and may save them all, empty
MAX_ROW_CHARACTERS = 100_000
HEADER_WITHIN = 50  # rows that are not empty

_SEPARATORS = ",;\t|"
_NO_VALUE = {
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "unknown",
    "-",
    "\N{EN DASH}",
    "\N{EM DASH}",
    "?",
}
_NUMBER = re.compile(r"[+-]?(\d+(?:[.,]\d*)?|[.,]\d+)(e[+-]?\d+)?")
_DRESSED_CODE = re.compile(r'="(.*)"|(\d+)[.,]00?')  # the first is how a sheet keeps leading zeros
_ROUNDED = re.compile(r"\d([.,]\d+)?e\+\d+", re.IGNORECASE)
_TIME = r"(?:[t ,]+\d{1,2}:\d\d.*)?"
_YEAR_FIRST = re.compile(r"(\d{4})[-/. ]+(\d{1,2})[-/. ]+(\d{1,2})\.?" + _TIME)
_YEAR_LAST = re.compile(r"(\d{1,2})([-/. ]) ?(\d{1,2})\2 ?(\d{4})" + _TIME)
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)")


class TableError(DermpiError):
    """A sheet that cannot be read, or that could be read in two ways."""


def words(text: str) -> str:
    """`Date_of_Birth ` and `date of birth` are the same words. Headers and labels are compared by these."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


@dataclass(frozen=True)
class Row:
    """Cells by the caller's own column names. One that is empty, or whose column is absent, is None."""

    table: "Table"
    line: int
    cells: Sequence[str]

    def error(self, problem: str) -> TableError:
        return TableError(f"{self.table.name}, line {self.line}: {problem}")

    def text(self, column: str) -> str | None:
        place = self.table.places.get(column, len(self.cells))
        return (self.cells[place] or None) if place < len(self.cells) else None

    def stated(self, column: str) -> str | None:
        """As `text`, but "N/A", "unknown" and their like are None too."""
        text = self.text(column)
        return None if text is None or text.casefold() in _NO_VALUE else text

    def code(self, column: str) -> str | None:
        """Digits that name something, less what a spreadsheet adds in taking them for an amount."""
        text = (self.stated(column) or "").lstrip("'")
        if found := _DRESSED_CODE.fullmatch(text):
            text = found[1] or found[2] or ""
        elif _ROUNDED.fullmatch(text):
            raise self.error(
                f"the spreadsheet has rounded the {column} to {text}. Format that column as text."
            )
        return text or None

    def number(self, column: str, *, units: Collection[str] = ()) -> float | None:
        """A comma or a point is the decimal mark: nothing that dermpi reads runs into thousands."""
        if (text := self.stated(column)) is None:
            return None
        plain = unicodedata.normalize("NFKC", text).casefold().replace("\N{MINUS SIGN}", "-").lstrip("'")
        if (found := _NUMBER.match(plain)) and plain[found.end() :].strip() in ("", *units):
            value = float(found[0].replace(",", "."))
            if math.isfinite(value):
                return value
        raise self.error(f"{column} is {text[:40]!r}, which is not a number.")

    def date(self, column: str, *, day_first: bool | None = None) -> dt.date | None:
        """01/02/2024 is read only if `day_first` or another date in its column says which way round."""
        if (text := self.stated(column)) is None:
            return None
        plain = text.casefold()
        try:
            if found := _YEAR_FIRST.fullmatch(plain) or _COMPACT.fullmatch(plain):
                return dt.date(*map(int, found.groups()))
            if not (found := _YEAR_LAST.fullmatch(plain)):
                return _date_in_words(plain)
            first, second, year = int(found[1]), int(found[3]), int(found[4])
            if day_first is None:
                day_first = _shown_day_first(found) if first != second else True
            if day_first is None:
                day_first = self.table.day_first(column)
            if day_first is None:
                raise self.error(f"{column} {text!r} could be day or month first. Write it as YYYY-MM-DD.")
            return dt.date(year, second, first) if day_first else dt.date(year, first, second)
        except (ValueError, OverflowError):
            raise self.error(f"{column} {text[:40]!r} is not a full date. Write it as YYYY-MM-DD.") from None


@dataclass(eq=False)
class Table:
    """Iterating gives the rows below the header, one at a time. `"age" in table` asks for a column."""

    name: str
    header: Sequence[str]
    header_line: int
    places: Mapping[str, int]
    data: bytes = field(repr=False)
    separator: str
    _orders: dict[str, bool | None] = field(default_factory=dict, repr=False)

    def __contains__(self, column: str) -> bool:
        return column in self.places

    def __iter__(self) -> Iterator[Row]:
        for line, cells in _rows(self.data, self.separator, self.name):
            if line <= self.header_line or cells == self.header:  # pasted sheets repeat their header
                continue
            row = Row(self, line, cells)
            if any(cells[len(self.header) :]):
                raise row.error(
                    f"there are more cells than headings. Quote any that holds {self.separator!r}."
                )
            yield row

    def day_first(self, column: str) -> bool | None:
        """The order that the column's unmistakable dates agree on, if they do."""
        if column not in self._orders:
            dates = (_YEAR_LAST.fullmatch((row.text(column) or "").casefold()) for row in self)
            orders = {_shown_day_first(found) for found in dates if found} - {None}
            self._orders[column] = orders.pop() if len(orders) == 1 else None
        return self._orders[column]


def read_table(
    source: Path | bytes,
    columns: Mapping[str, Sequence[str]],
    *,
    required: Sequence[str | tuple[str, ...]],
    headerless: Callable[[Sequence[str]], Sequence[str] | None] = lambda cells: None,
    max_bytes: int = MAX_BYTES,
    name: str = "The sheet",
) -> Table:
    """Read UTF-8 text separated by commas, semicolons, tabs or bars.

    `columns` maps each of the caller's names to the headings that mean it, best first; the name itself
    comes last. The header is the first row that has every `required` column (of a tuple, any one).
    Failing that, `headerless` may recognise the first row as data and return the headings it lacks.
    """
    if not isinstance(source, bytes):
        name, source = str(source), read_at_most(source, max_bytes)
    if len(source) > max_bytes:
        raise too_large(name, max_bytes)
    if b"\0" in source:  # as in every workbook, and in UTF-16
        raise _not_text(name)
    if max(source.count(b"\n"), source.count(b"\r")) > MAX_LINES:
        raise TableError(f"{name} is above the limit of {MAX_LINES:,} lines.")
    spellings = {column: [_heading(each) for each in (*names, column)] for column, names in columns.items()}
    needs = [(need,) if isinstance(need, str) else need for need in required]
    tops = [
        (line, cells, separator)
        for separator in _SEPARATORS
        for line, cells in islice(_rows(source, separator, name, strict=False), HEADER_WITHIN)
    ]
    if not tops:
        raise TableError(f"{name} is empty.")
    tops.sort(key=lambda top: (top[0], -len(top[1])))
    below_titles = [
        (line, filled, sep) for line, cells, sep in tops if len(filled := [*filter(None, cells)]) > 1
    ]
    supplied = [
        (line - 1, given, sep) for line, cells, sep in below_titles[:1] if (given := headerless(cells))
    ]
    lacking = needs
    for line, header, separator in (*tops, *supplied):
        headings = [cell and _heading(cell) for cell in header]
        present = set(headings)
        found = {column: [each for each in names if each in present] for column, names in spellings.items()}
        unmet = [need for need in needs if not any(found[column] for column in need)]
        if not unmet:
            places = {column: headings.index(names[0]) for column, names in found.items() if names}
            for place in places.values():
                if headings.count(headings[place]) > 1:
                    raise TableError(f"{name}, line {line}: two columns are headed {header[place]!r}.")
            return Table(name, header, line, places, source, separator)
        lacking = min(lacking, unmet, key=len)
    raise TableError(f"{name} has no column headed {' and none headed '.join(repr(n[0]) for n in lacking)}.")


def _heading(text: str) -> str:
    return words(text).replace(" ", "")


def _rows(data: bytes, separator: str, name: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds something, trimmed, with the line on which it starts."""
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")
    line, room = 1, MAX_ROW_CHARACTERS

    def lines() -> Iterator[str]:
        nonlocal room
        while piece := text.readline(room + 1):
            if (room := room - len(piece)) < 0:
                raise csv.Error(f"the row runs past {MAX_ROW_CHARACTERS:,} characters")
            yield piece

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            if any(cells) and any(trimmed := [unicodedata.normalize("NFC", cell).strip() for cell in cells]):
                yield line, trimmed
            line, room = reader.line_num + 1, MAX_ROW_CHARACTERS
    except UnicodeDecodeError:
        raise _not_text(name) from None
    except csv.Error as error:
        if strict or reader.line_num < line:  # while the separator is being sought, a wrong one may fail
            cause = "a quotation mark is out of place" if reader.line_num >= line else "this is too long"
            raise TableError(f"{name}, line {line}: {cause} ({error}).") from None


def _not_text(name: str) -> TableError:
    return TableError(
        f"{name} is not UTF-8 text, but perhaps a workbook, 'Unicode text' or an older CSV. Save it as "
        "'CSV UTF-8' in Excel, or as 'Text CSV' with the character set UTF-8 in LibreOffice."
    )


def _shown_day_first(date: re.Match[str]) -> bool | None:
    if int(date[1]) > 12 or int(date[3]) > 12:
        return int(date[1]) > 12
    return True if date[2] == "." else None  # no country writes month.day.year


def _date_in_words(text: str) -> dt.date:
    """Such as "3 March 1950". Two different defaults expose any part that the text leaves out."""
    from dateutil.parser import parse

    if len(text) > 60 or not re.search(r"[a-z]{3}", text) or not re.search(r"\b\d{4}\b", text):
        raise ValueError(text)
    defaults = dt.datetime(2000, 1, 1), dt.datetime(2004, 3, 2)
    (date,) = {parse(text, default=default, ignoretz=True).date() for default in defaults}
    return date
