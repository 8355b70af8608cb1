import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pulsegate.common.errors import InputError
from pulsegate.recordings.text import table
from pulsegate.sensors.chunks import Fault
from pulsegate.sensors.text.layout import MAX_COLUMNS
from tests.support.saved_forms import FORMS, RATE_HZ, clock, ecg_counts, pulse_counts


def assert_same_signal(recording, counts, scale=1.0):
    assert recording.kind == "ecg"
    assert recording.rate_hz == pytest.approx(RATE_HZ, rel=1e-3)
    samples = recording.whole.samples / scale
    np.testing.assert_allclose(samples - samples[0], counts - counts[0], atol=0.02)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_signal_and_keeps_its_header_private(read_text, name):
    form = FORMS[name]
    recording = read_text(form.write(ecg_counts()), rate_hz=RATE_HZ if form.needs_rate else None)
    assert_same_signal(recording, ecg_counts(), form.scale)
    assert "Erika" not in str(recording.notes) and "1951" not in str(recording.notes)


@pytest.mark.parametrize("name", [name for name, form in FORMS.items() if form.between == "\n"][::4])
def test_block_size_changes_nothing(read_text, monkeypatch, name):
    monkeypatch.setattr(table, "BLOCK_CHARACTERS", 40_000)
    form = FORMS[name]
    recording = read_text(form.write(ecg_counts()), rate_hz=RATE_HZ if form.needs_rate else None, kind="ecg")
    assert_same_signal(recording, ecg_counts(), form.scale)


@settings(max_examples=60)
@given(
    seed=st.integers(1, 3),
    separator=st.sampled_from([",", ";", "\t", " ", ":", ", ", "  ", "|"]),
    decimal_comma=st.booleans(),
    per_second=st.sampled_from([1, 1e3, 1e6, 1e9]),
    order=st.permutations(["time", "ECG", "index", "counter"]),
    extras=st.sets(st.sampled_from(["index", "counter"])),
    habits=st.sets(
        st.sampled_from(["header", "title", "comment", "trailing", "empty", "cut", "quotes", "bom"])
    ),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_any_mix_of_habits_gives_the_same_signal(
    read_text, seed, separator, decimal_comma, per_second, order, extras, habits, line_end
):
    counts = ecg_counts(seed, 8)
    names = [name for name in order if name in {"time", "ECG", *extras}]
    rows = [
        {
            "time": f"{(7 + i / RATE_HZ) * per_second:.3f}",
            "ECG": f"{x / 200}",
            "index": f"{i}",
            "counter": f"{i % 256}",
        }
        for i, x in enumerate(counts)
    ]
    cells = [names] * ("header" in habits) + [[row[name] for name in names] for row in rows]
    if decimal_comma and "," not in separator:
        cells = [[cell.replace(".", ",") for cell in row] for row in cells]
    quote = '"' * ("quotes" in habits)
    lines = [
        separator.join(quote + cell + quote for cell in row) + separator * ("trailing" in habits)
        for row in cells
    ]
    if "empty" in habits:
        lines[500:500] = ["", separator * 2]
    if "cut" in habits and "header" not in habits:
        lines.insert(0, cells[0][-1][-1])
    lines[:0] = ["Lab 3, trial 2", ""] * ("title" in habits) + ["# gain 1100"] * ("comment" in habits)
    recording = read_text("\ufeff" * ("bom" in habits) + line_end.join(lines))
    assert_same_signal(recording, counts, 1 / 200)


@pytest.mark.parametrize(
    "row",
    [
        lambda i, x: x or "!",
        lambda i, x: x or "Leads off!",
        lambda i, x: f"{clock(i)} -> {x or '!'}",
        lambda i, x: f"{clock(i)} -> ECG: {x}" if x else f"{clock(i)} -> leads off",
        lambda i, x: f"{4 * i},{x}" if x else "!",
        lambda i, x: f"{4 * i},{x or '!'}",
        lambda i, x: f"ECG:{x}" if x else "!",
        lambda i, x: f"ECG:{x or 1023},LO+:{int(not x)}",
    ],
)
@pytest.mark.parametrize("off", [slice(2000, 2500), slice(0, 3000)])
def test_leads_off_keeps_its_place(read_text, row, off):
    counts = ecg_counts().copy()
    counts[off] = 0
    whole = read_text("\n".join(str(row(i, x)) for i, x in enumerate(counts)), rate_hz=RATE_HZ).whole
    np.testing.assert_array_equal(whole.faults == Fault.LEADS_OFF, counts == 0)
    np.testing.assert_array_equal(np.nan_to_num(whole.samples), counts)


@pytest.mark.parametrize("missing", ["nan", "NaN", "", "-", "inf", "#VALUE!", "n/a"])
def test_a_missing_value_is_a_gap_and_never_zero(read_text, missing):
    rows = [f"{4 * i},{missing if 900 <= i < 950 else x}" for i, x in enumerate(ecg_counts())]
    samples = read_text("\n".join(["time,ecg", *rows])).whole.samples
    assert np.flatnonzero(np.isnan(samples)).tolist() == list(range(900, 950))
    assert len(samples) == len(rows)


def test_lines_of_text_and_cut_numbers_leave_no_spike(read_text):
    lines = list(map(str, ecg_counts()))
    lines[0], lines[-1] = lines[0][-1], lines[-1][0]
    lines[700:700] = ["Heart beat detected", "BPM 72"]
    recording = read_text("\n".join(lines), rate_hz=RATE_HZ)
    np.testing.assert_allclose(recording.whole.samples, ecg_counts(), atol=40)
    assert "Skipped 2 lines of text among the rows." in recording.notes


@pytest.mark.parametrize(
    "row",
    [
        "red={r}, ir={x}, HR=-999, HRvalid=0, SPO2=-999, SPO2Valid=0",
        " R[{r}] IR[{x}] G[0]",
        "IR={x}, BPM=71.20, Avg BPM=70",
        "S{x}",
        "71,845,{x}",
        "{x}",
    ],
)
def test_pulse_sketches(read_text, row):
    text = "\n".join(row.format(x=x, r=x // 2) for x in pulse_counts())
    kind = None if "ir" in row.lower() else "ppg"
    recording = read_text("Initializing...\n" + text, rate_hz=RATE_HZ, kind=kind)
    assert recording.kind == "ppg"
    np.testing.assert_array_equal(recording.whole.samples, pulse_counts())


SLOW_VT = np.round(512 + 200 * np.sin(2 * np.pi * 125 / 60 * np.arange(20 * RATE_HZ) / RATE_HZ)).astype(int)


@pytest.mark.parametrize("row", ["{x}", "71,845,{x}"])
@pytest.mark.parametrize(("kind", "counts"), [("ecg", SLOW_VT), ("ppg", pulse_counts())])
def test_an_unnamed_smooth_wave_needs_its_kind(read_text, row, kind, counts):
    text = "\n".join(row.format(x=x) for x in counts)
    with pytest.raises(InputError, match=r"ventricular.*Give `kind=`"):
        read_text(text, rate_hz=RATE_HZ)
    assert read_text(text, rate_hz=RATE_HZ, kind=kind).kind == kind


def test_a_file_s_name_can_confirm_a_pulse(read_text):
    text = "\n".join(map(str, pulse_counts()))
    assert read_text(text, name="max30102.log", rate_hz=RATE_HZ).kind == "ppg"


@pytest.mark.parametrize("as_json", [True, False])
def test_packets_of_samples(read_text, as_json):
    packets = [(9000 + 80 * i, part.tolist()) for i, part in enumerate(ecg_counts().reshape(-1, 20))]
    if as_json:
        text = json.dumps(
            {"data": [{"ecg": {"Timestamp": t, "Samples": part}} for t, part in packets]}, indent=1
        )
    else:
        text = "timestamp,samples\n" + "".join(f'{t},"{part}"\n' for t, part in packets)
    assert_same_signal(read_text(text), ecg_counts())


@pytest.mark.parametrize("as_json", [True, False])
def test_recordings_that_share_a_file_are_never_joined(read_text, as_json):
    lists = [ecg_counts(seed).tolist() for seed in (1, 2)]
    text = (
        json.dumps([{"signal": one} for one in lists]) if as_json else 'signal\n"{}"\n"{}"\n'.format(*lists)
    )
    first = read_text(text, rate_hz=RATE_HZ)
    assert_same_signal(first, ecg_counts(1))
    assert first.notes[-1] == "It holds 2 recordings, and this is number 1."
    assert_same_signal(read_text(text, rate_hz=RATE_HZ, channel=2), ecg_counts(2))


def test_ecg_and_pulse_are_both_read_unless_one_is_asked_for(read_text):
    rows = (
        f"{i / RATE_HZ},{i % 40},{p},{x}"
        for i, (p, x) in enumerate(zip(pulse_counts(), ecg_counts(), strict=True))
    )
    text = "\n".join(["Time [s], RESP, PLETH, II", *rows])
    assert read_text(text).signals == {"ecg", "ppg"}
    for options in ({"kind": "ppg"}, {"channel": "pleth"}, {"channel": 3}):
        recording = read_text(text, **options)
        assert recording.signals == {"ppg"}
        np.testing.assert_array_equal(recording.whole.samples, pulse_counts())


def test_a_clock_in_several_columns_has_no_gaps(read_text):
    times_ms = (58_000 + round(i * 1000 / RATE_HZ) for i in range(len(ecg_counts())))
    rows = (
        f"{t // 60_000},{t // 1000 % 60},{t % 1000},{x}" for t, x in zip(times_ms, ecg_counts(), strict=True)
    )
    assert_same_signal(read_text("\n".join(["minute,second,millisecond,ecg", *rows])), ecg_counts())


def test_an_amplified_voltage_is_not_taken_for_the_skin_s(read_text):
    def scale(unit, per_count):
        rows = (f"{4 * i},{x * per_count:.4f}" for i, x in enumerate(ecg_counts()))
        return read_text("\n".join([f"time,ECG ({unit})", *rows])).tracks[0].mv_per_unit

    assert (scale("mV", 1 / 200), scale("µV", 5), scale("V", 3.3 / 1024)) == (1, 0.001, None)


NOISE = np.random.default_rng(0).integers(0, 1000, (3000, 2))
REFUSED = {
    "`rate_hz=`.*1 \\(a\\), 2 \\(b\\)": "a,b\n" + "\n".join(f"{a},{b}" for a, b in NOISE),
    "`channel=`.*`kind=`.*2 \\(a\\), 3 \\(b\\)": "ms,a,b\n"
    + "\n".join(f"{4 * i},{a},{b}" for i, (a, b) in enumerate(NOISE)),
    "neither times": "time,ecg\n" + "\n".join(f"{i},{a}" for i, (a, _) in enumerate(NOISE)),
    "nor a stated rate": "\n".join(f"31/01/2024 12:{i // 2000:02},{a}" for i, (a, _) in enumerate(NOISE)),
    "hexadecimal": "\n".join(f"{4 * i},0x{a:03X}" for i, (a, _) in enumerate(NOISE)),
    "leads were off": "!\n" * 500,
    "run backwards": "time,ecg\n" + "\n".join(f"{9000 - i},{a}" for i, (a, _) in enumerate(NOISE)),
    "too few": "ms,ecg\n" + "\n".join(f"{50 * i},{a}" for i, (a, _) in enumerate(NOISE)),
    "commas both separate": "\n".join(
        f"{i / 250:.3f},{a}".replace(".", ",") for i, (a, _) in enumerate(NOISE)
    ),
    "days, over the limit": "time,ecg\n"
    + "\n".join(f"{i / 250 + 40_000 * (max(i - 2600, 0) // 5)},{a}" for i, (a, _) in enumerate(NOISE)),
    "columns, over the limit": (",".join(["1"] * (MAX_COLUMNS + 1)) + "\n") * 300,
    "is no text": np.random.default_rng(0).bytes(50_000),
    "in no format": (NOISE - 500).astype("<i8").tobytes(),
    "pickle": pickle.dumps(NOISE),
    "format 7.3": b"MATLAB 7.3 MAT-file",
    "sensor's counts to mmHg": "ms,cuff\n"
    + "\n".join(f"{10 * i},{600 - i / 6 + 3 * np.sin(i / 15):.0f}" for i in range(3000)),
    "an archive": b"PK\x03\x04 and so on",
    "no rows of numbers": "Name,Erika Example\nnothing was recorded\n",
    "empty": "",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause(read_text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read_text(REFUSED[cause])
    assert "Erika" not in str(refusal.value)


def test_an_endless_line_is_refused(read_text, monkeypatch):
    monkeypatch.setattr(table, "MAX_LINE_BYTES", 2**20)
    with pytest.raises(InputError, match="line longer than the limit"):
        read_text("1" * 3 * 2**20)
