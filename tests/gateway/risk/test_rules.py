import numpy as np
import pytest

from pulsegate.common.errors import InputError
from pulsegate.gateway.protocol.reasons import TABLE
from pulsegate.gateway.risk import Limits, Sight, TemporalAgent, load_rules
from pulsegate.gateway.risk.rules import Clause

SHOCK = """
[[rule]]
condition = "shock"
severity = "high"
at_least = 2
of_last = 3
hold_windows = 0
when = [{ value = "heart_rate_bpm", above = 100 }, { value = "systolic_mmhg", below = [95, 105] }]
"""


def step(agent, values):
    agent.step(values, 0)
    return [found.reason for found in agent.findings]


def follow(name, values, **limits):
    """The reasons in each window."""
    agent = TemporalAgent(load_rules(), Limits(**limits))
    return [step(agent, {name: value}) for value in values]


def rules_from(tmp_path, text):
    (tmp_path / "rules.toml").write_text(text)
    return load_rules(tmp_path / "rules.toml")


def test_every_shipped_condition_has_a_meaning():
    assert {rule.condition for rule in load_rules().rules} <= set(TABLE)


def test_a_healthy_person_at_rest_fires_nothing():
    random, agent = np.random.default_rng(0), TemporalAgent(load_rules(), Limits())
    for _ in range(2000):
        vitals = {
            "heart_rate_bpm": random.uniform(47, 100),
            "spo2_percent": random.uniform(95, 100),
            "news2_at_least": random.integers(5),
        }
        assert step(agent, vitals) == []


@pytest.mark.parametrize(("rate_bpm", "windows"), [(135, 2), (121, 3), (120.2, 4)])
def test_the_further_past_the_limit_the_sooner(rate_bpm, windows):
    assert follow("heart_rate_bpm", [rate_bpm] * 5).index(["heart_rate_high"]) == windows - 1


def test_just_inside_the_limit_or_one_odd_window_never_fires():
    assert not any(follow("heart_rate_bpm", [119.5] * 20 + [45.2] * 20 + [70] * 4 + [139, 70, 70, 70, 70]))


def test_rules_use_the_persons_own_limits():
    assert follow("heart_rate_bpm", [55] * 2, heart_rate_low_bpm=60)[-1] == ["heart_rate_low"]


def test_noisy_windows_do_not_dilute_the_count():
    assert follow("heart_rate_bpm", [130, None, float("nan"), None, None, 130])[-1] == ["heart_rate_high"]


def test_old_evidence_and_an_unmeasured_average_finding_expire():
    assert not any(follow("heart_rate_bpm", [130, 130] + [None] * 12 + [130])[3:])


def test_a_trend_fires_only_while_falling():
    assert follow("spo2_percent", np.linspace(99, 94, 26))[-1] == ["spo2_falling"]
    assert not any(follow("spo2_percent", [94.5] * 40))


def test_two_edges_make_a_trapezoid():
    clause = Clause(value="sdnn_ms", above=(10, 20), below=(30, 50))
    assert [clause.membership(value) for value in (5, 15, 25, 45, 50)] == [0, 0.5, 1, 0.25, 0]


def test_a_rule_is_ruled_out_only_once_its_count_can_no_longer_be_reached(tmp_path):
    agent, sights = TemporalAgent(rules_from(tmp_path, SHOCK), Limits()), []
    for values in ({}, {"heart_rate_bpm": 70}, {"heart_rate_bpm": 70}, {"heart_rate_bpm": 110}):
        agent.step(values, 0)
        sights += agent.sights("shock", 2)
    assert sights == [Sight.NONE, Sight.ABSENT, Sight.RULED_OUT, Sight.NONE]


def test_new_limits_judge_the_windows_that_have_passed():
    agent = TemporalAgent(load_rules(), Limits())
    assert [step(agent, {"heart_rate_bpm": 110}) for _ in range(4)] == [[]] * 4
    agent.reconfigure(load_rules(), Limits(heart_rate_high_bpm=100), 0)
    assert [found.reason for found in agent.findings] == ["heart_rate_high"]
    agent.reconfigure(load_rules(), Limits(), 0)
    assert agent.findings == []


def test_a_users_file_adds_to_the_shipped_rules_or_replaces_them(tmp_path):
    def conditions(text):
        return [rule.condition for rule in rules_from(tmp_path, text).rules]

    shipped = [rule.condition for rule in load_rules().rules]
    assert conditions(SHOCK) == [*shipped, "shock"]
    assert sorted(conditions(SHOCK.replace("shock", "heart_rate_high"))) == sorted(shipped)
    assert conditions("keep_defaults = false" + SHOCK) == ["shock"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("heart_rate_bpm", "heartrate", "try heart_rate_bpm"),
        ("[95, 105]", "[105, 95]", "must be finite and rise"),
        ("above = 100", "above = nan", "must be finite and rise"),
        (", above = 100", "", "needs above"),
        ("at_least = 2", "at_least = 4", "could never fire"),
        ("severity", "severty", "severity"),
        ('"high"', '"low"', "average"),
        ("[[rule]]", "[[rule]", "not valid TOML"),
        ('"shock"', '"asystole"', "built-in"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        rules_from(tmp_path, SHOCK.replace(old, new))
