"""A table in a text file: its delimiter, its quotes and its comments."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from eqsmith.equations.errors import EqsmithError
from eqsmith.reading.cells import GAP
from eqsmith.reading.layout import PEEK, Layout, filled, footer_notes, is_numeric, mentions

MOST_CELL_LINES = 50  # within one pair of quotes
_LABEL = re.compile(r"#(\d+|[0-9a-fA-F]{6})")  # an id or a colour
# Before version 3.1, pandas may miss the last bit of a number unless it is told not to.
_EXACT = {"float_precision": "round_trip"} if pd.__version__.split(".") < ["3", "1"] else {}


def read_text(path: Path, target: str) -> tuple[pd.DataFrame, Layout, list[str]]:
    """The rows of data, indexed by line, with the layout above them and notes."""
    text = _decoded(path)
    head = "\n".join(_first_lines(text))
    dialect = max(
        (_Dialect(head, delimiter) for delimiter in "\t;,| "),
        key=lambda option: option.plausibility(target),
    )
    text = dialect.one_row_a_line(text)
    lines = _first_lines(text)
    layout = Layout.of(dialect.rows(lines), target)
    if layout.names:
        layout.names[:] = dialect.names(layout.names)
    body = text[sum(len(line) + 1 for line in lines[: layout.skipped]) :]
    body, notes = _without_comments(body, dialect, layout)
    body = body.rstrip("\n")
    last = body.rsplit("\n", PEEK)[-PEEK:]
    if remarks := layout.shape.footer(dialect.rows(last)):
        body = body[: -sum(len(line) + 1 for line in last[-remarks:])]
        notes += footer_notes(dialect.rows(last[-remarks:]), layout.skipped + body.count("\n") + 2)
    if not body or body.isspace():
        raise EqsmithError(f"{path} has no rows below its header.")
    return _parsed(body, dialect, layout), layout, notes


def _decoded(path: Path) -> str:
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(path.read_bytes() or b" ", user_encodings=["utf-8", "windows-1252"])
    text = (decoded.unicode_markup or "").rstrip("\x1a")
    if "\x00" in text:
        raise EqsmithError(f"{path} is not a text table. Save it as CSV (UTF-8), xlsx or Parquet.")
    if not text or text.isspace():
        raise EqsmithError(f"{path} is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _first_lines(text: str) -> list[str]:
    return text[: 1 << 22].split("\n", PEEK)[:PEEK]


class _Dialect:
    """How the lines are cut into cells, judged from the `head` of the file."""

    def __init__(self, head: str, delimiter: str) -> None:
        self.head, self.delimiter = head, delimiter
        unquoted = [line for line in head.split("\n") if line.count('"') % 2 == 0]
        widths = Counter(len(row) for row in self.rows(unquoted) if any(map(is_numeric, row)))
        self.width = max(widths, key=lambda width: width * widths[width], default=0)

    def rows(self, lines: list[str]) -> list[list[str]]:
        if self.delimiter == " ":  # there a comment's mark would count as a cell
            lines = [re.sub(r"^[#%]+(?!\d)", "", " ".join(line.split())).strip() for line in lines]
        return [
            next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True), [])
            for line in lines
        ]

    def names(self, header: list[str]) -> list[str]:
        """Without the mark of a header that is written as a comment."""
        names = [re.sub(r"^#(?! ?of\b)[# ]*", "", header[0]), *header[1:]]
        if self.delimiter == " ":  # a unit in brackets belongs to the name before it
            return re.sub(r"\0(?=[(\[])", " ", "\0".join(names)).split("\0")
        return names

    def plausibility(self, target: str) -> tuple[float, ...]:
        """Whether it gives rows of one width, under a header that names the target, of numbers."""
        rows = self.rows(self.one_row_a_line(self.head).split("\n"))
        width = self.width or max(map(len, rows))
        cells = [cell for row in rows if len(row) == width for cell in filled(row)]
        headers = [row for row in rows if len(row) > 1 and mentions(row, target)]
        # Cells may hold spaces, so any other delimiter that fits the header comes first.
        fits = self.delimiter != " " and any(len(row) == width for row in headers)
        return width > 1, bool(headers), fits, sum(map(is_numeric, cells)) / (len(cells) or 1)

    def one_row_a_line(self, text: str) -> str:
        """Quotes may join lines, but never two rows of data: such a quote is part of its cell.

        Blank lines stand in for those that were joined, so that all keep their numbers.
        """
        if '"' not in text:
            return text
        lines = text.split("\n")
        for index, line in enumerate(lines):
            if '"' not in line:
                continue
            cells = line.split(self.delimiter.strip(" ") or None)
            if len(cells) == self.width and '"' in map(str.strip, cells):  # ditto marks
                lines[index] = self._literal(cells)
            elif line.count('"') % 2:
                count = self._lines_of_row(lines[index : index + MOST_CELL_LINES])
                joined = " ".join(lines[index : index + count]) or self._literal(self._cut(line))
                lines[index : index + (count or 1)] = [joined, *[""] * (count - 1)]
        return "\n".join(lines)

    def _cut(self, line: str) -> list[str]:
        """Its cells as they are written. Only quotes that close on this line hold one together."""
        mark = r"\s+" if self.delimiter == " " else re.escape(self.delimiter)
        cell = rf'{mark}( *"(?:[^"]|"")*"|.*?)(?={mark}|$)'
        return re.findall(cell, self.delimiter + line)

    def _lines_of_row(self, lines: list[str]) -> int:
        """How many of them the first row takes, or 0 if its quote is a stray one."""
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            next(reader)
        except csv.Error:
            return 0
        taken = map(self._cut, lines[: reader.line_num])
        whole = [row for row in taken if len(row) >= self.width and any(map(is_numeric, row))]
        return reader.line_num if len(whole) < 2 else 0

    def _literal(self, cells: list[str]) -> str:
        return self.delimiter.join(
            '"' + cell.strip().replace('"', '""') + '"' if cell.count('"') % 2 else cell
            for cell in cells
        )


def _without_comments(body: str, dialect: _Dialect, layout: Layout) -> tuple[str, list[str]]:
    """A line that starts with # is a comment, unless the # belongs to a label in its first cell."""
    if "#" not in body:
        return body, []
    lines, shape, disabled = body.split("\n"), layout.shape, []
    has_labels = 0 not in shape.numeric
    head = [line for line in lines[:PEEK] if shape.is_data(dialect.rows([line])[0])]
    all_marked = has_labels and 2 * sum(line.startswith("#") for line in head) > len(head)
    for index, line in enumerate(lines):
        if not line.lstrip().startswith("#"):
            continue
        first = line.lstrip().split(dialect.delimiter)[0].strip()
        if GAP.fullmatch(first.lower()) or (has_labels and _LABEL.fullmatch(first)):
            continue
        if shape.is_data(dialect.rows([line.lstrip("# \t") if not has_labels else line])[0]):
            if all_marked:
                continue
            disabled.append(layout.skipped + index + 1)
        lines[index] = ""
    note = f"{len(disabled)} row(s) that start with # were left out as comments, from line"
    return "\n".join(lines), [f"{note} {disabled[0]}."] if disabled else []


def _parsed(body: str, dialect: _Dialect, layout: Layout) -> pd.DataFrame:
    """Columns that need care are left as text."""
    delimiter, named = dialect.delimiter, len(layout.names or ())
    width = max(named, *map(len, dialect.rows(_first_lines(body))), 1)
    commas = re.search(r'"[^"\n]*\d,\d' if delimiter == "," else r",(?<=\d,)\d", body)
    # Unless the commas are plainly decimal, even 1.234 may be a thousand: `cells` then decides.
    plain_commas = (
        bool(commas)
        and "." not in body
        and bool(re.search(r",(?!\d{3}\b)(?<=\d,)\d", body))
        and delimiter != ","
    )
    table = pd.read_csv(
        io.BytesIO(body.encode()),
        sep=r"\s+" if delimiter == " " else delimiter,
        header=None,
        names=range(width),
        skip_blank_lines=False,
        skipinitialspace=True,
        dtype=str if commas and not plain_commas else None,
        decimal="," if plain_commas else ".",
        low_memory=False,
        **_EXACT,
    )
    table.index = pd.RangeIndex(layout.skipped + 1, layout.skipped + 1 + len(table), name="line")
    if named:
        _check_widths(table, named, delimiter)
    return table


def _check_widths(table: pd.DataFrame, named: int, delimiter: str) -> None:
    if delimiter == " " and (short := table[named - 1].isna() & table[0].notna()).any():
        # Between spaces, a missing cell shifts the rest of its row, so none of it can be used.
        for column in table.columns[1:]:
            table[column] = table[column].mask(short)
    if (extra := table.iloc[:, named:].notna().any(axis=1)).any():
        advice = " If commas are also the decimal marks, save with semicolons." * (delimiter == ",")
        raise EqsmithError(
            f"Line {extra.idxmax()} has more cells than the header has names.{advice}"
        )
