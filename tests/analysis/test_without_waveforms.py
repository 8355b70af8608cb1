"""Files of beat intervals, and a cuff's history."""

import numpy as np
import pytest

from pulsegate.analysis.batch import Job, run_job

INTERVALS_MS = np.round(850 + 40 * np.sin(np.arange(300) * 1.3)).astype(int)
ENDS_S = np.cumsum(INTERVALS_MS) / 1000


def analysed(folder, lines, name="a.csv", **options):
    (folder / name).write_text("\n".join(map(str, lines)), encoding="utf-8")
    return [outcome.result for outcome in run_job(Job(**options), str(folder / name))]


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (["RR", *INTERVALS_MS], {}),
        (INTERVALS_MS / 1000, {"name": "night_rr.txt"}),
        (INTERVALS_MS, {"kind": "intervals"}),
        (
            ["Phone timestamp;RR-interval [ms]"]
            + [
                f"2024-01-31T10:{int(t // 60):02}:{int(t % 60):02}.000;{ms}"
                for t, ms in zip(ENDS_S, INTERVALS_MS, strict=True)
            ],
            {},
        ),
        (
            ["1600000000.0, IBI", *(f"{t},{ms / 1000}" for t, ms in zip(ENDS_S, INTERVALS_MS, strict=True))],
            {},
        ),
    ],
)
def test_intervals_give_rate_and_variability(tmp_path, lines, options):
    (found,) = analysed(tmp_path, lines, **options)
    assert (found.kind, found.rhythm) == ("intervals", "normal")
    assert found.heart_rate_bpm == pytest.approx(60_000 / INTERVALS_MS.mean(), abs=0.2)
    assert found.hrv.sdnn_ms == pytest.approx(INTERVALS_MS.std(), abs=0.3)
    assert found.hrv.rmssd_ms == pytest.approx(np.sqrt(np.mean(np.diff(INTERVALS_MS) ** 2)), abs=0.3)


def test_irregular_intervals_are_never_low_and_have_no_variability(tmp_path):
    (found,) = analysed(tmp_path, ["RR", *np.random.default_rng(0).integers(400, 1200, 300)])
    assert (found.rhythm, found.hrv, found.risk[-1].level) == ("other", None, 1)
    assert "irregular_pulse" in found.risk[-1].reasons


def test_beats_that_a_strap_lost_are_no_slow_rate(tmp_path):
    kept = np.r_[0:100, 130:300]
    (found,) = analysed(tmp_path, ["time,ibi", *(f"{ENDS_S[n]},{INTERVALS_MS[n]}" for n in kept)])
    assert found.duration_s == pytest.approx(ENDS_S[-1]) and "1 gap" in str(found.notes)
    assert {change.level for change in found.risk} == {None, 0}


def test_bare_numbers_are_not_taken_for_intervals(tmp_path):
    (found,) = analysed(tmp_path, INTERVALS_MS)
    assert "`rate_hz=`" in found.error and "intervals" in found.error


@pytest.mark.parametrize(
    "lines",
    [
        [
            "Date,Time,Systolic (mmHg),Diastolic (mmHg),Pulse (bpm)",
            "2024-01-30,08:00,118,76,60",
            "2024-01-31,08:00,190,125,70",
            "2024-02-01,08:00,150,95,80",
        ],
        [
            "Mein Blutdruck",
            "",
            "Datum;SYS;DIA;Puls",
            "01.02.2024 08:00;150;95;80",
            "31.01.2024 08:00;190;125;70",
            "30.01.2024 08:00;118;76;60",
        ],
        [
            "date,bp,hr",
            "1/30/2024 8:00 AM,118/76,60",
            "1/31/2024 8:00 AM,190/125,70",
            "1/31/2024 9:00 AM,12/8,70",
            "2/1/2024 8:00 AM,150/95,80",
        ],
    ],
)
def test_each_reading_of_a_history_gets_a_level(tmp_path, lines):
    (found,) = analysed(tmp_path, lines)
    assert (found.kind, str(found.start), found.heart_rate_bpm) == ("pressures", "2024-01-30 08:00:00", 70)
    readings = [(each.time_s / 86_400, each.systolic_mmhg, each.level) for each in found.pressures]
    assert readings == [(0, 118, 0), (1, 190, 2), (2, 150, 1)]


def test_two_people_who_share_a_cuff_are_kept_apart(tmp_path):
    rows = [f"2024-01-{day} 08:00,{1 + day % 2},{120 + 40 * (day % 2)},80" for day in range(10, 16)]
    found = analysed(tmp_path, ["date,user,sys,dia", *rows])
    assert [{each.systolic_mmhg for each in one.pressures} for one in found] == [{120}, {160}]


def test_a_history_without_dates_says_so(tmp_path):
    (found,) = analysed(tmp_path, ["systolic,diastolic", "120,80", "130,85"])
    assert "no dates" in found.error
