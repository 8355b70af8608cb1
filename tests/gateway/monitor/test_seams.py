"""A settings change, a restart, a model swap or a stumble changes no alarm, and never passes through low."""

from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from pulsegate.gateway.monitor import Beat, Monitor, MonitorSettings, Past
from pulsegate.gateway.protocol.messages import Alarm
from pulsegate.gateway.risk import Limits, Profile, RuleBase, load_rules
from pulsegate.gateway.risk.rules import Clause, Rule
from pulsegate.models.ecg.analyzer import EcgAnalyzer
from pulsegate.sensors.chunks import Fault, Oxygen, Pressure, Waveform
from pulsegate.simulators.scenarios import Phase
from tests.support.monitoring import RATE_HZ, Watch, shipped_models, span, take

SEAM_S, END_S = 90, 180


def with_rule(condition, severity, value, above, windows=1):
    when = (Clause(value=value, above=above),)
    rule = Rule(condition=condition, severity=severity, when=when, at_least=windows, of_last=windows)
    return MonitorSettings(Limits(spo2_severe_percent=92), rules=RuleBase(rules=(*load_rules().rules, rule)))


SETTINGS = with_rule("brisk", "high", "heart_rate_bpm", 100, windows=6)
CONDITIONS = {
    "heart_rate_high": (Phase(rate_bpm=130), MonitorSettings(), None, None),
    "brisk": (Phase(rate_bpm=110), SETTINGS, None, None),
    "af": (Phase(rhythm="af", rate_bpm=80), SETTINGS, None, None),
    "frequent_ectopy": (Phase(pvc_share=0.17), SETTINGS, None, None),
    "vt_vf": (Phase(rhythm="vt", rate_bpm=180), MonitorSettings(), None, None),
    "bradycardia": (Phase(rate_bpm=26), SETTINGS, None, None),
    "pressure_high": (Phase(), SETTINGS, 150, None),
    "pressure_severe": (Phase(), SETTINGS, 200, None),
    "raised": (Phase(), with_rule("raised", "average", "systolic_mmhg", 125, windows=3), 130, None),
    "spo2_low": (Phase(), SETTINGS, None, 93),
    "spo2_severe": (Phase(), SETTINGS, None, 88),
}


@cache
def ecg_of(condition):
    return take(CONDITIONS[condition][0], seconds=END_S).ecg_mv


def play(watch, condition, start_s, end_s, origin_s=0):
    percent = CONDITIONS[condition][3]
    for at_s in range(start_s, end_s, 3) if percent else ():
        watch.push(Oxygen(at_s - origin_s, percent))
    return watch.push(Waveform("ecg", start_s - origin_s, RATE_HZ, ecg_of(condition)[span(start_s, end_s)]))


def start(condition, **options):
    return Watch(np.empty(0), finish=False, settings=CONDITIONS[condition][1], **options)


def before_the_seam(condition):
    watch = start(condition)
    if systolic := CONDITIONS[condition][2]:
        watch.push(Pressure(1, systolic, 80))
    play(watch, condition, 0, SEAM_S)
    assert condition in watch.found
    return watch


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("change", ["profile", "limits", "rules", "models"])
def test_a_change_that_has_nothing_to_do_with_an_alarm_leaves_it_alone(condition, change):
    watch, settings = before_the_seam(condition), CONDITIONS[condition][1]
    if change == "models":
        watch.monitor.use_models(replace(shipped_models(), ecg=None))
        watch.monitor.use_models(shipped_models())
    else:
        new = {
            "profile": Profile(age_years=70),
            "limits": replace(settings.limits, moving_m_per_s=1),
            "rules": RuleBase(rules=settings.rules.rules[::-1]),
        }
        watch.monitor.reconfigure(replace(settings, **{change: new[change]}))
    play(watch, condition, SEAM_S, END_S)
    assert condition not in {alarm.kind for alarm in watch.bodies(Alarm, SEAM_S)}
    assert watch.levels(SEAM_S) - {None} == {watch.risk_at(SEAM_S).level}


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("kept", ["all", "all, acknowledged", "all, for an unknown time", "only the journal"])
def test_a_restart_leaves_an_alarm_alone(condition, kept):
    before = before_the_seam(condition)
    if "acknowledged" in kept and condition != "pressure_severe":  # That one would become average.
        before.acknowledge()
    past = Past(before.open_alarms) if "journal" in kept else before.past(is_away_known="unknown" not in kept)
    after = play(start(condition, past=past, alarm_prefix="new"), condition, SEAM_S, END_S, origin_s=SEAM_S)
    # The journal does not hold the pressure that this rule needs, so its alarm lapses after the start.
    end_s = 19 if (condition, kept) == ("raised", "only the journal") else END_S
    assert condition not in {alarm.kind for alarm in after.bodies(Alarm, 0, end_s)}
    assert after.levels(0, end_s) - {None} == {before.risk_at(SEAM_S).level}


def test_a_rule_goes_on_counting_over_a_restart_unless_that_takes_long():
    before = play(start("brisk"), "brisk", 0, 42)
    assert before.found == {}
    for away_s, found in ((30, {"brisk": 2}), (600, {})):
        assert play(start("brisk", past=before.past(away_s)), "brisk", 42, 72, origin_s=42).found == found


def test_the_alarm_of_a_rule_that_was_removed_clears():
    watch = before_the_seam("brisk")
    watch.monitor.reconfigure(MonitorSettings())
    assert play(watch, "brisk", SEAM_S, SEAM_S + 1).found == {}


@pytest.mark.parametrize("name", ["pressure_high", "pressure_low", "spo2_low", "af", "heart_rate_high"])
def test_a_high_rule_is_high_whatever_else_gives_its_reason(name):
    settings = with_rule(name, "high", "diastolic_mmhg", 90)
    watch = Watch(np.empty(0), finish=False, settings=settings)
    watch.push(Pressure(1, 95 if name == "pressure_low" else 170, 95))
    play(watch, name if name in ("af", "spo2_low", "heart_rate_high") else "raised", 0, SEAM_S)
    assert (watch.levels(7), watch.found[name]) == ({2}, 2)


def test_a_high_rule_outlasts_its_inputs_until_they_return_or_a_person_answers():
    for has_answered in (False, True):
        watch = before_the_seam("brisk").push(until_s=290)
        assert watch.levels(SEAM_S) == {2}
        if has_answered:
            watch.acknowledge().push(until_s=291)
        else:
            watch.push(Waveform("ecg", 290, RATE_HZ, take().ecg_mv))
        assert watch.found == {}


@pytest.mark.parametrize("kind", ["ecg", "ppg"])
@pytest.mark.parametrize("size", [7, 25, 130])
def test_a_caller_may_fill_its_arrays_anew(kind, size):
    patient = take()
    signal = (patient.ecg_mv if kind == "ecg" else patient.ppg)[: 9100 // size * size]
    monitor, events = Monitor(frozenset({kind}), shipped_models()), []
    samples, faults = np.empty(size), np.empty(size, np.uint8)
    for first in range(0, len(signal), size):
        samples[:], faults[:] = signal[first : first + size], Fault.NONE
        events += monitor.push(Waveform(kind, first / RATE_HZ, RATE_HZ, samples, faults))
        samples[:], faults[:] = 0, Fault.LEADS_OFF
    beats_s = [time_s for time_s, body in events if isinstance(body, Beat)]
    assert len(beats_s) > 30
    assert beats_s == pytest.approx(Watch(**{kind: signal}, finish=False).beats_s, abs=1e-6)


@pytest.mark.parametrize("failing_calls", [1, 4])
def test_a_model_that_fails_is_started_again_and_misses_no_later_alarm(monkeypatch, caplog, failing_calls):
    patient = take(Phase(), Phase(start_s=70, rhythm="asystole"), seconds=80)
    shipped_models()
    push, calls = EcgAnalyzer.push, iter(range(10**6))

    def stumble(analyzer, samples, faults):
        if 20 <= next(calls) < 20 + failing_calls:
            raise MemoryError
        return push(analyzer, samples, faults)

    monkeypatch.setattr(EcgAnalyzer, "push", stumble)
    watch = Watch(patient.ecg_mv, chunk=RATE_HZ)
    assert watch.risk_at(24).reasons == ["model_failed"]
    assert (watch.levels(55, 70), watch.errors(patient.beat_times_s, 55, 70)) == ({0}, 0)
    assert watch.alarms == [("asystole", "raised")]
    assert caplog.text.count("the ECG model failed") == 1
