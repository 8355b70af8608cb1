import math
from types import SimpleNamespace

import numpy as np
import pytest

from pulsegate.common.errors import InputError
from pulsegate.sensors.chunks import Distance, Fault, Oxygen, Pressure, Tick, Waveform
from pulsegate.simulators.ad8232 import through_ad8232
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.rig import open_simulated
from pulsegate.simulators.scenarios import TURN_S
from tests.support.chunks import laid_out, of_type


class Recorded(SimpleNamespace):
    def __iter__(self):
        return iter(self.chunks)


def run(scenario="normal", seconds=30, **options):
    return list(open_simulated(scenario, speed=math.inf, seconds=seconds, **options))


def test_all_four_sensors_see_the_same_patient():
    chunks, truth = run("af", seed=2), VirtualPatient("af", 2).take(30, 500)
    _, ecg_mv, faults = laid_out(chunks, "ecg")
    assert len(ecg_mv) == 30 * 250 and not faults.any()
    assert np.abs(ecg_mv - through_ad8232(truth.ecg_mv, 500)[::2]).max() < 0.01
    times_s, ppg, _ = laid_out(chunks, "ppg")
    assert np.corrcoef(ppg[100:], np.interp(times_s[100:], np.arange(15_000) / 500, truth.ppg))[0, 1] > 0.98
    assert [pressure.systolic_mmhg for pressure in of_type(chunks, Pressure)] == [pytest.approx(116, abs=2)]
    assert of_type(chunks, Oxygen)[-1].spo2_percent == pytest.approx(98, abs=0.5)
    assert of_type(chunks, Distance)[-1].distance_m == pytest.approx(0.8, abs=0.01)


def test_movement_shows_in_the_distance():
    distances_m = np.array([ping.distance_m for ping in of_type(run("noisy"), Distance)])
    assert distances_m[-50:].std() > 10 * distances_m[:50].std()


def test_leads_off_is_flagged_from_its_first_sample():
    times_s, _, faults = laid_out(run("leads-off", 20), "ecg")
    assert np.array_equal(faults == Fault.LEADS_OFF, times_s >= TURN_S)


def test_no_sample_comes_after_the_tick_that_gave_it_up():
    ticked_s = 0
    for chunk in run(seconds=5):
        if isinstance(chunk, Tick):
            ticked_s = chunk.time_s
        elif isinstance(chunk, Waveform):
            assert chunk.start_s >= ticked_s
    assert ticked_s > 4


@pytest.mark.parametrize(("gain", "offset", "mv_per_unit"), [(1, 0, 1.0), (200, 1024, None)])
def test_a_recording_drives_the_chips_and_ends_the_source(gain, offset, mv_per_unit):
    take = VirtualPatient().take(20, 360)
    ecg = gain * take.ecg_mv + offset
    chunks = [
        Waveform("ecg", 0, 360, ecg[: 12 * 360], mv_per_unit=mv_per_unit),
        Waveform("ecg", 14, 360, ecg[14 * 360 :], mv_per_unit=mv_per_unit),
    ]
    source = open_simulated(recording=Recorded(signals=frozenset({"ecg"}), chunks=chunks), speed=math.inf)
    times_s, ecg_mv, faults = laid_out(list(source), "ecg")
    assert source.signals == {"ecg"} and times_s[-1] == pytest.approx(20, abs=0.11)
    expected_mv = np.interp(times_s, np.arange(7200) / 360, through_ad8232(take.ecg_mv, 360))
    assert np.corrcoef(ecg_mv[:2900], expected_mv[:2900])[0, 1] > 0.99 and 0.6 < np.ptp(ecg_mv[:2900]) < 2
    assert times_s[faults == Fault.LEADS_OFF][[0, -1]] == pytest.approx([12, 14.5], abs=0.01)


def test_closing_ends_an_endless_source():
    source, count = open_simulated(speed=math.inf), 0
    for count, _ in enumerate(source):
        if count == 50:
            source.close()
    assert 50 <= count < 70


@pytest.mark.parametrize("options", [{"speed": 0}, {"speed": math.nan}, {"seconds": -1}])
def test_a_senseless_speed_or_length_is_refused(options):
    with pytest.raises(InputError, match="above 0"):
        open_simulated(**options)
