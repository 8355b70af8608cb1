import numpy as np

from pulsegate.gateway.protocol.messages import Vitals
from pulsegate.sensors.chunks import Fault
from pulsegate.simulators.scenarios import Phase
from tests.support.monitoring import Watch, span, take


def test_af_has_no_variability_and_no_breathing_rate():
    ecg = take(Phase(), Phase(40, rhythm="af", rate_bpm=92), seconds=120).ecg_mv
    watch = Watch(ecg)
    assert watch.bodies(Vitals, 30, 40)[0].rmssd_ms < 80
    for vitals in watch.bodies(Vitals, 70):
        assert vitals.heart_rate_bpm
        assert {vitals.sdnn_ms, vitals.rmssd_ms, vitals.pnn50_percent, vitals.breathing_rate_per_min} == {
            None
        }


def test_a_pause_is_no_variability():
    watch = Watch(take(Phase(), Phase(40, pause_s=3.4), Phase(50, pause_s=2.2), seconds=80).ecg_mv)
    assert "pause" in watch.episodes
    assert max(vitals.rmssd_ms for vitals in watch.bodies(Vitals, 20)) < 80


def test_the_quality_is_zero_with_the_leads_off():
    ecg = take(seconds=60).ecg_mv
    faults = np.zeros(len(ecg), np.uint8)
    faults[span(30, 60)] = Fault.LEADS_OFF
    watch = Watch(ecg, faults=faults)
    assert min(vitals.ecg_quality for vitals in watch.bodies(Vitals, 0, 30)) > 0.8
    assert {vitals.ecg_quality for vitals in watch.bodies(Vitals, 35)} == {0}
