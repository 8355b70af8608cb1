"""Times and numbers in unusual spellings give the clean result or name the cause."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from pulsegate.common.errors import InputError
from pulsegate.recordings.text import table
from tests.support.saved_forms import RATE_HZ, ecg_counts

STAMPS = [
    "%H%M%S.{ms}",
    "%H%M%S{ms}",
    "%H%M%S",
    "%Y%m%d%H%M%S.{ms}",
    "%Y%m%d_%H%M%S.{ms}",
    "%Y%m%dT%H%M%S",
    "%H-%M-%S.{ms}",
    "%H-%M-%S",
    "%H.%M.%S.{ms}",
    "%H_%M_%S_{ms}",
    "%Y-%m-%d-%H-%M-%S",
    "%Y-%m-%d_%H-%M-%S-%f",
    "%d.%m.%y %H.%M.%S.{ms}",
    "%d.%m.%y %H:%M:%S.{ms}",
]
FULL_WIDTH = {code: code + 0xFEE0 for code in map(ord, "0123456789-.")}


def stamped(stamp, start, counts, head=""):
    first = datetime.fromisoformat(f"2024-01-31T{start}")
    dates = (first + timedelta(seconds=i / RATE_HZ) for i in range(len(counts)))
    return head + "\n".join(
        f"{date.strftime(stamp).format(ms=f'{date.microsecond // 1000:03}')},{x}"
        for date, x in zip(dates, counts, strict=True)
    )


def assert_is(recording, values):
    assert recording.kind == "ecg"
    assert recording.rate_hz == pytest.approx(RATE_HZ, rel=1e-3)
    np.testing.assert_allclose(recording.whole.samples, values, atol=1e-4)


@pytest.mark.parametrize("stamp", STAMPS)
@pytest.mark.parametrize(("start", "head"), [("09:59:52", "time,ecg\n"), ("23:59:52", "")])
def test_a_clock_without_colons_gives_the_same_signal(read_text, stamp, start, head):
    counts = ecg_counts(seconds=24)
    assert_is(read_text(stamped(stamp, start, counts, head)), counts)


@pytest.mark.parametrize("block_characters", [40_000, 2**21])
def test_a_packed_clock_keeps_its_true_gaps_wherever_the_minutes_end(
    read_text, monkeypatch, block_characters
):
    monkeypatch.setattr(table, "BLOCK_CHARACTERS", block_characters)
    lines = stamped("%H%M%S.{ms}", "12:30:20", np.tile(ecg_counts(), 22)).split("\n")
    del lines[99 * RATE_HZ : 102 * RATE_HZ]
    recording = read_text("\n".join(lines))
    assert recording.duration_s == pytest.approx(440, abs=0.01)
    assert "It has 1 gap, 3.0 s in all." in recording.notes


@pytest.mark.parametrize("first_s", [123_020, 123_070])
def test_a_gap_of_40_seconds_stays_one(read_text, first_s):
    rows = (f"{first_s + i / RATE_HZ + 40 * (i >= 2500):.3f},{x}" for i, x in enumerate(ecg_counts()))
    assert "It has 1 gap, 40.0 s in all." in read_text("\n".join(rows)).notes


@pytest.mark.parametrize(
    "spell",
    [
        lambda i, cell: cell.translate(FULL_WIDTH),
        lambda i, cell: cell.translate(FULL_WIDTH) if i % 10 == 3 else cell,
        lambda i, cell: cell.replace("-", "\u2013"),
    ],
)
def test_full_width_digits_and_dashes_are_read(read_text, spell):
    values = (ecg_counts() - 512) / 200
    text = "\n".join(spell(i, f"{value:.3f}") for i, value in enumerate(values))
    assert_is(read_text(text, rate_hz=RATE_HZ), values)


@pytest.mark.parametrize("row", ["{x}\n", "{ms},{x}\n", "ECG: {x}\n", "{x} "])
@pytest.mark.parametrize("negative", ["({})", "{}-"])
@pytest.mark.parametrize("percent_negative", [2, 50, 98])
def test_accounting_negatives_are_refused(read_text, row, negative, percent_negative):
    values = (ecg_counts() - np.percentile(ecg_counts(), percent_negative)) / 200
    cells = (negative.format(f"{-value:.3f}") if value < 0 else f"{value:.3f}" for value in values)
    text = "".join(row.format(ms=4 * i, x=cell) for i, cell in enumerate(cells))
    with pytest.raises(InputError, match="negative numbers"):
        read_text(text, rate_hz=RATE_HZ, kind="ecg")


def test_brackets_in_every_row_are_no_negatives(read_text):
    text = "\n\n".join(f"{x} ({4 * i})" for i, x in enumerate(ecg_counts()))
    assert_is(read_text(text), ecg_counts())
