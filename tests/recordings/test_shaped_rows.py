"""Reading by shape must give what pandas gives, or leave the block to it."""

import math
import random

import numpy as np
import pytest

from pulsegate.recordings.text import shaped_rows, table
from pulsegate.sensors.text.layout import find_layout

LINES = {
    "monitor": "{clock} -> {count}",
    "monitor with labels": "{clock} -> AD8232: {volts} µV, ch1={count}",
    "plotter": "ch1:{count}",
    "terminal": "[2026-02-28 {clock}] {count}",
    "twelve hours": "28/02/2026 {clock} PM;{comma}",
    "iso": "2026-02-28T{clock}Z,{volts}",
    "padded": "{millis}, {count} ,{volts}",
    "spaces": "  {clock}   {volts}\t{count}",
    "tabs": "{millis}\t\t{comma}",
    "bare": "{count}",
}
DAMAGE = ["", "!", "nan", "-", " ", "2", "99", "ovf", "1e3", ".", ",", ":", "\t", "é", '"', "\0", "Leads off"]


def lines_like(form, count=300):
    for number in range(count):
        value = round(400 * math.sin(number / 9))
        volts = f"{value / 64:.3f}"
        yield form.format(
            clock=f"11:59:{number / 7:06.3f}", millis=4 * number, count=value + 500, volts=volts,
            comma=volts.replace(".", ","),
        )  # fmt: skip


@pytest.mark.parametrize("name", LINES)
def test_damaged_lines_are_read_as_pandas_reads_them(monkeypatch, name):
    clean, choices = list(lines_like(LINES[name])), random.Random(name)
    layout = find_layout(clean)
    wanted = [index for index, kind in enumerate(layout.types) if kind in ("number", "clock")]
    outcomes = []

    def attempt(*arguments):
        outcomes.append(shaped_rows.shaped_rows(*arguments))  # Its None then leaves the block to pandas.

    monkeypatch.setattr(shaped_rows, "_FEWEST_LINES_A_SHAPE", 0)
    monkeypatch.setattr(table, "shaped_rows", attempt)
    parser = table.RowParser(layout)
    expected = [parser.parse("\n".join(clean), wanted) for _ in range(2)][-1]
    np.testing.assert_equal(outcomes[-1]._asdict(), expected._asdict())
    shaped_count = 0
    for _ in range(80):
        lines = choices.sample(clean, 12)
        at = choices.randrange(len(lines[5]) + 1)
        lines[5] = lines[5][:at] + choices.choice(DAMAGE) + lines[5][at + choices.choice([0, 1, 3, 99]) :]
        parser = table.RowParser(layout)
        parser.parse("\n".join(clean[:9]), wanted)  # This settles how its times are written.
        expected = parser.parse("\n".join(lines), wanted)
        if rows := outcomes[-1]:
            shaped_count += 1
            np.testing.assert_equal(rows._asdict(), expected._asdict(), err_msg=repr(lines[5]))
    assert shaped_count > 3
