import tracemalloc
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsegate.common.errors import InputError
from pulsegate.simulators.ad8232 import Ad8232Board, through_ad8232
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.scenarios import SCENARIOS, TURN_S, Phase, Scenario

QUIET = {"noise_mv": 0, "wander_mv": 0}


def around(take, label, start_s, end_s, signal="ecg_mv"):
    """The mean beat, between two times after its R wave."""
    peaks = np.round(take.beat_times_s[take.beat_labels == label][1:-2] * take.rate_hz).astype(int)
    offsets = np.arange(round(start_s * take.rate_hz), round(end_s * take.rate_hz))
    return getattr(take, signal)[peaks[:, None] + offsets].mean(axis=0)


def test_a_seed_fixes_every_sample_however_much_is_taken():
    short, long = VirtualPatient("tour", 3).take(40.3), VirtualPatient("tour", 3).take(90)
    assert np.array_equal(short.ecg_mv, long.ecg_mv[: len(short.ecg_mv)])
    assert np.array_equal(short.ppg, long.ppg[: len(short.ppg)])
    assert not np.allclose(short.ecg_mv, VirtualPatient("tour", 4).take(40.3).ecg_mv, atol=0.1)


def test_page_edges_leave_no_trace():
    patient = VirtualPatient("vt", **QUIET)
    assert np.allclose(patient.take(60, 250).ecg_mv, patient.take(60, 750).ecg_mv[::3], atol=1e-3)


@given(st.floats(20, 250), st.integers(0, 1000))
def test_beats_come_at_the_rate_and_lie_on_r_peaks(rate_bpm, seed):
    take = VirtualPatient(Phase(rate_bpm=rate_bpm), seed).take(60)
    assert 60 / np.diff(take.beat_times_s).mean() == pytest.approx(rate_bpm, rel=0.04)
    assert abs(around(take, "N", -0.1, 0.1).argmax() - 25) <= 1


def test_a_ramp_passes_through_the_rates_between():
    take = VirtualPatient(Scenario((Phase(rate_bpm=60), Phase(start_s=10, rate_bpm=220, ramp_s=40)))).take(60)
    rates_bpm = np.interp([30, 55], take.beat_times_s[:-1], 60 / np.diff(take.beat_times_s))
    assert rates_bpm == pytest.approx([140, 220], rel=0.03)


def test_the_t_wave_has_the_given_height_and_comes_sooner_at_a_fast_rate():
    slow, fast = (
        around(VirtualPatient(Phase(rate_bpm=bpm), t_ratio=1.2, r_mv=1, **QUIET).take(40), "N", 0.1, 0.45)
        for bpm in (45, 110)
    )
    assert slow.max() == pytest.approx(1.2, abs=0.05)
    assert (slow.argmax() - fast.argmax()) / 250 > 0.06


@pytest.mark.parametrize("seed", range(4))
def test_a_pvc_is_early_wide_discordant_compensated_and_pumps_little(seed):
    take = VirtualPatient(Phase(pvc_share=0.2), seed, **QUIET).take(200)
    times_s, at = take.beat_times_s, np.flatnonzero(take.beat_labels[:-1] == "V")
    assert len(at) / len(times_s) == pytest.approx(0.2, abs=0.06)
    assert (times_s[at] - times_s[at - 1]).max() < 0.75 * 60 / 72
    assert (times_s[at + 1] - times_s[at - 1]).mean() == pytest.approx(2 * 60 / 72, rel=0.03)
    wide, narrow = (np.abs(around(take, label, -0.08, 0.1)) for label in "VN")
    assert (wide > wide.max() / 2).sum() > 2 * (narrow > narrow.max() / 2).sum()
    assert around(take, "V", -0.01, 0.01).mean() * around(take, "V", 0.24, 0.29).mean() < -0.2
    assert np.ptp(around(take, "V", 0.2, 0.45, "ppg")) < 0.5 * np.ptp(around(take, "N", 0.2, 0.45, "ppg"))


def test_a_premature_atrial_beat_is_early_and_narrow():
    take = VirtualPatient(Phase(pac_share=0.15), **QUIET).take(120)
    assert np.diff(take.beat_times_s)[take.beat_labels[1:] == "S"].max() < 0.85 * 60 / 72
    assert np.corrcoef(around(take, "S", -0.06, 0.06), around(take, "N", -0.06, 0.06))[0, 1] > 0.99


def test_af_is_irregular_and_has_no_p_wave():
    sinus, af = (VirtualPatient(Phase(rhythm=rhythm), **QUIET).take(200) for rhythm in ("sinus", "af"))
    assert np.diff(af.beat_times_s, 2).std() > 5 * np.diff(sinus.beat_times_s, 2).std()
    assert np.ptp(around(af, "N", -0.18, -0.07)) < 0.4 * np.ptp(around(sinus, "N", -0.18, -0.07))


def test_a_pause_happens_once():
    take = VirtualPatient(Scenario((Phase(), Phase(start_s=10, pause_s=3.5)))).take(40)
    intervals_s = np.sort(np.diff(take.beat_times_s))
    assert intervals_s[-1] == pytest.approx(3.5) and intervals_s[-2] < 1


@pytest.mark.parametrize("name", sorted(set(SCENARIOS) - {"normal", "tour"}))
def test_a_named_scenario_starts_normal_then_turns(name):
    take, normal = VirtualPatient(name).take(40), VirtualPatient("normal").take(40)
    before = round((TURN_S - 3) * 250)
    assert np.allclose(take.ecg_mv[:before], normal.ecg_mv[:before])
    assert take.leads_off[-1] or np.abs(take.ecg_mv - normal.ecg_mv)[30 * 250 :].max() > 0.5


def test_asystole_leaves_only_a_little_noise():
    take = VirtualPatient("asystole").take(60)
    assert take.beat_times_s[-1] < TURN_S
    assert 0.002 < np.diff(take.ecg_mv[20 * 250 :]).std() < 0.03


def test_the_tour_repeats_in_bounded_memory():
    pages = VirtualPatient("tour").ecg_pages(100)
    tracemalloc.start()
    try:
        sizes = [tracemalloc.get_traced_memory()[0] for page in islice(pages, 88) if np.ptp(page) > 0.5]
    finally:
        tracemalloc.stop()
    assert len(sizes) == 88 and max(sizes[44:]) < 1.3 * max(sizes[:44])


def test_an_unknown_scenario_lists_the_choices():
    assert VirtualPatient("Leads_Off").scenario is SCENARIOS["leads-off"]
    with pytest.raises(InputError, match=r"'afib'.*af, pvc"):
        VirtualPatient("afib")


@pytest.mark.parametrize(("hz", "gain"), [(0.5, 0.82), (10, 1.0), (50, 0.61), (60, 0.46)])
def test_the_ad8232_has_the_pass_band_of_its_schematic(hz, gain):
    seen_mv = through_ad8232(np.sin(2 * np.pi * hz * np.arange(20_000) / 1000), 1000, bits=16)
    assert seen_mv[10_000:].std() * np.sqrt(2) == pytest.approx(gain, abs=0.02)


def test_the_ad8232_clips_and_ignores_offset_and_block_size():
    ecg_mv = 300 + 3 * VirtualPatient().take(10).ecg_mv
    board = Ad8232Board(250)
    volts = np.concatenate([board.amplify(block) for block in np.split(ecg_mv, [0, 1, 8, 900])])
    assert np.allclose(volts, Ad8232Board(250).amplify(ecg_mv))
    assert volts[0] == pytest.approx(1.65) and volts.max() == 3.3
