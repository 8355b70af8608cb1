import math
import random

import numpy as np
import pytest

from pulsegate.common.errors import InputError
from pulsegate.sensors.chunks import Fault
from pulsegate.sensors.config import Ad8232Config, AdcConfig, AnalogPulseConfig, Mpx5050Config, SensorsConfig
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.rig import Rig
from pulsegate.simulators.scenarios import Phase
from pulsegate.simulators.subjects import PatientSubject
from tests.support.chunks import health, laid_out, subject

ECG = SensorsConfig(ecg=Ad8232Config())


def two_channels(chip, **options):
    return SensorsConfig(
        adc=AdcConfig(chip=chip), ecg=Ad8232Config(channel=3), pulse=AnalogPulseConfig(channel=0), **options
    )


@pytest.mark.parametrize(("chip", "step_v"), [("mcp3008", 0.0033), ("mcp3208", 0.0009), ("ads1115", 0.0002)])
def test_every_adc_reads_right_and_never_mixes_channels(chip, step_v):
    chunks = Rig(two_channels(chip), subject(ecg_v=lambda _: 2.0, pulse_v=lambda _: 1.0)).run_until(2)
    assert laid_out(chunks, "ecg")[1] == pytest.approx(np.full(500, 0.35 / 1.1), abs=step_v)
    assert laid_out(chunks, "ppg")[1] == pytest.approx(np.full(500, 1.0), abs=step_v)


@pytest.mark.parametrize(("rate_hz", "bus_hz"), [(500, 400_000), (250, 100_000)])
def test_a_rate_that_the_ads1115_cannot_reach_is_refused_at_start(rate_hz, bus_hz):
    rig = Rig(two_channels("ads1115", rate_hz=rate_hz))
    rig.board.ads1115.bus_hz = bus_hz
    with pytest.raises(InputError, match=rf"only \d+ times a second, not {rate_hz}. Lower rate_hz"):
        rig.run_until(1)


def test_one_ads1115_channel_keeps_its_rate_when_an_idle_pi_slows_the_bus():
    rig = Rig(SensorsConfig(adc=AdcConfig(chip="ads1115"), ecg=Ad8232Config()))
    rig.board.ads1115.bus_hz, rig.board.ads1115.idle_from_s = 100_000, 1
    assert not laid_out(rig.run_until(10), "ecg")[2].any()


def test_a_bus_that_has_become_too_slow_is_named_for_as_long_as_that_lasts():
    rig = Rig(two_channels("ads1115"))
    rig.board.ads1115.bus_hz, rig.board.ads1115.idle_from_s = 200_000, 1
    chunks = rig.run_until(10)
    assert "core_freq_min" in health(chunks, "ecg")[-1].detail
    assert (laid_out(chunks, "ecg")[2][500:] == Fault.NONE).mean() > 0.8
    rig.board.ads1115.idle_from_s = math.inf
    assert health(rig.run_until(15), "ecg")[-1].detail == ""


def test_jitter_and_a_stall_leave_one_marked_gap_and_no_drift_or_burst():
    jitter, read_at_s = random.Random(0), []
    rig = Rig(ECG, subject(ecg_v=lambda time_s: read_at_s.append(time_s) or 1.65))
    sleep = rig.clock.sleep
    rig.clock.sleep = lambda seconds: sleep(max(seconds, 0) + jitter.uniform(0, 0.001))
    chunks = rig.run_until(300)
    sleep(0.2)
    chunks += rig.run_until(600)

    times_s, _, faults = laid_out(chunks, "ecg")
    assert len(times_s) == 600 * 250
    gap_s = times_s[faults == Fault.GAP]
    assert len(gap_s) == 49 and np.ptp(gap_s) < 0.2 and health(chunks, "ecg")[-1].missed_samples == 49
    sampled_s = times_s[faults == Fault.NONE]
    late_s = np.array(read_at_s[-len(sampled_s) :]) - sampled_s
    assert late_s.min() >= 0 and late_s.max() < 0.004


def test_ten_seconds_on_each_rail_are_saturation():
    rails = subject(ecg_v=lambda time_s: 3.25 if 2 <= time_s < 12 else 0.05 if 12 <= time_s < 22 else 1.65)
    times_s, _, faults = laid_out(Rig(ECG, rails).run_until(25), "ecg")
    assert np.array_equal(faults == Fault.SATURATED, (times_s >= 2.3) & (times_s < 22.5))


@pytest.mark.parametrize("phase", [Phase(), Phase(pvc_share=0.3), Phase(rhythm="vt", rate_bpm=120)])
def test_clipped_beats_are_no_fault(phase):
    _, ecg_mv, faults = laid_out(Rig(ECG, PatientSubject(VirtualPatient(phase, r_mv=4))).run_until(15), "ecg")
    assert (np.abs(ecg_mv) > 1.49).mean() > 0.01 and not faults.any()


def test_a_lead_that_chatters_at_mains_frequency_is_off_throughout():
    chatter = subject(leads_off=lambda time_s: 1 <= time_s < 3 and math.cos(math.tau * 50 * time_s) > 0.8)
    times_s, _, faults = laid_out(Rig(ECG, chatter).run_until(5), "ecg")
    assert (faults[(times_s >= 1) & (times_s < 3.4)] == Fault.LEADS_OFF).all()
    assert not faults[(times_s < 1) | (times_s > 3.5)].any()


@pytest.mark.parametrize(("chip", "part"), [("mcp3008", "mcp"), ("ads1115", "ads1115")])
def test_an_adc_that_drops_out_is_reported_counted_and_reopened(chip, part):
    rig = Rig(two_channels(chip))
    chunks = rig.run_until(2)
    getattr(rig.board, part).connected = False
    chunks += rig.run_until(5)
    assert health(chunks, "ecg")[-1].state == "failed" and chip.upper() in health(chunks, "pulse")[-1].detail
    getattr(rig.board, part).connected = True
    chunks += rig.run_until(15)
    gaps = (laid_out(chunks, "ecg")[2] == Fault.GAP).sum()
    assert 750 <= gaps <= 1050
    assert (health(chunks, "ecg")[-1].state, health(chunks, "ecg")[-1].missed_samples) == ("ok", gaps)


@pytest.mark.parametrize("offset_mmhg", [-9, 0, 9])
def test_the_mpx5050_is_zeroed_at_rest_but_not_while_it_is_pumped(offset_mmhg):
    pumped = subject(cuff_mmhg=lambda time_s: min(max(0, 4 * (time_s - 3)), 120))
    rig = Rig(SensorsConfig(pressure=Mpx5050Config()), pumped)
    rig.board.mpx5050_offset_mmhg = offset_mmhg
    _, mmhg, faults = laid_out(rig.run_until(40), "cuff")
    assert mmhg[[700, -1]] == pytest.approx([0, 120], abs=0.5) and not faults.any()


def test_an_mpx5050_without_a_divider_saturates_rather_than_read_low():
    rig = Rig(SensorsConfig(pressure=Mpx5050Config(divider=1)), subject(cuff_mmhg=lambda _: 280))
    assert (laid_out(rig.run_until(1), "cuff")[2] == Fault.SATURATED).all()


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"ecg": Ad8232Config(channel=1), "pulse": AnalogPulseConfig()}, "ADC channel 1 is used twice"),
        ({"ecg": Ad8232Config(leads_off_pins=(4, 4))}, "pin 4 is used twice"),
        ({"ecg": Ad8232Config(channel=4), "adc": AdcConfig(chip="ads1115")}, "channels 0 to 3"),
    ],
)
def test_impossible_wiring_is_refused(sections, message):
    with pytest.raises(ValueError, match=message):
        SensorsConfig(**sections)
