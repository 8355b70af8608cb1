from pulsegate.gateway.protocol.messages import Vitals
from pulsegate.simulators.scenarios import Phase
from tests.support.monitoring import Watch, take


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
