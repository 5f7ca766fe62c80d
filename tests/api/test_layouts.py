"""A table that is written in any layout reads back with the same values, or is refused."""

import csv
import io
import random

import openpyxl
import pytest
from support import read, saved

import eqsmith

NAMES = ["t", "dose (mg)", "price ($)", "ln(c)", "# of cells", "θ", "a, b", "flow\n(m/s)", "400"]
LABELS = ["A1", "#4", "#ff8800", '"', 'pipe 2"', "two\nlines", "Smith, J; 2020", "", "x y"]
ABOVE = [["Run 7"], ["Rate", 100], ["y", 3], ["Range", 0, 5], [], ["Operator", "me"]]
BELOW = [[], ["Source: Smith", 2020], ["Measured twice"], ["Note: see", "p. 3", 4, 5, 6, 7]]


def number(rng):
    digits = rng.choice([0, 1, 3, 3, None])
    value = rng.uniform(-1, 3) * 10 ** rng.choice([-9, -2, 0, 0, 1, 3, 6])
    return value if digits is None else round(value, digits) + 0.0


def drawn(rng):
    """The numbers by column, and the rows of cells that hold them."""
    count, names = rng.randint(4, 9), [*rng.sample(NAMES, rng.randint(1, 3)), "y"]
    columns = {name: [number(rng) for _ in range(count - 2)] + [1.0, 2.0] for name in names}
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    head = [names, *[["1/s"] * len(names)] * (rng.random() < 0.3)]
    if rng.random() < 0.5:
        total = [[sum(values) for values in columns.values()]] * (rng.random() < 0.4)
        labels = ["who", *[""] * (len(head) - 1), *rng.choices(LABELS, k=count), "Total"]
        at = rng.randint(0, len(names))
        rows = [
            [*row[:at], label, *row[at:]]
            for row, label in zip([*head, *rows, *total], labels, strict=False)
        ]
    else:
        rows = [*head, *rows]
    rows.insert(rng.randint(len(head), len(rows)), [])
    return columns, [
        *rng.sample(ABOVE, rng.randint(0, 3)),
        *rows,
        *rng.sample(BELOW, rng.randint(0, 2)),
    ]


def as_text(rows, rng, folder):
    delimiter, comma, grouped = rng.choice(",;\t|"), rng.random() < 0.4, rng.random() < 0.3

    def spelt(cell):
        if not isinstance(cell, float):
            return cell
        text = f"{cell:{',' * grouped}}"
        return text.translate(str.maketrans(".,", ",.")) if comma else text

    out, ending = io.StringIO(), rng.choice(["\n", "\r\n"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(out, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows([map(spelt, row) for row in rows])
    return saved(folder, out.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))


def as_workbook(rows, rng, folder):
    book, margin = openpyxl.Workbook(), [None] * rng.randint(0, 2)
    for row in rows:
        typed = [f"{c!r}".replace(".", ",") if c == 2.0 and rng.random() < 0.5 else c for c in row]
        book.active.append(margin + typed)
    book.save(folder / "table.xlsx")
    return folder / "table.xlsx"


@pytest.mark.parametrize("write, trials, tolerance", [(as_text, 300, 0), (as_workbook, 60, 1e-15)])
def test_any_layout_gives_the_same_values(write, trials, tolerance, tmp_path):
    refused = []
    for seed in range(trials):
        rng = random.Random(seed)
        columns, rows = drawn(rng)
        try:
            found = read(write(rows, rng, tmp_path), settings=eqsmith.Settings(catalogue=False))
        except eqsmith.EqsmithError as error:
            refused.append((seed, str(error)))
            continue
        wanted = {name.replace("\n", " "): values for name, values in columns.items()}
        assert set(found.columns) == set(wanted), seed
        for name, values in wanted.items():
            assert found.columns[name].tolist() == pytest.approx(values, rel=tolerance, abs=0), seed
    assert len(refused) < 0.01 * trials, refused
