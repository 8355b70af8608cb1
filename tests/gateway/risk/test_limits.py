import pytest

from pulsegate.gateway.risk import Limits, RuleBase, TemporalAgent
from pulsegate.gateway.risk.rules import Clause, Rule


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"heart_rate_high_bpm": 150, "tachycardia_bpm": 140}, r"\(150\) is above tachycardia_bpm \(140\)"),
        ({"heart_rate_high_bpm": 190}, r"is above tachycardia_bpm \(180 while unset\)"),
        ({"heart_rate_low_bpm": 35}, r"bradycardia_bpm \(38 while unset\) is above heart_rate_low_bpm"),
        ({"spo2_low_percent": 80}, r"spo2_severe_percent \(85 while unset\)"),
        ({"heart_rate_low_bpm": 130}, r"heart_rate_low_bpm \(130\) is above heart_rate_high_bpm"),
    ],
)
def test_limits_out_of_order_are_refused(limits, message):
    with pytest.raises(ValueError, match=message):
        Limits(**limits)


def test_an_inner_limit_may_move_without_setting_the_outer_one():
    limits = Limits(heart_rate_low_bpm=39, heart_rate_high_bpm=150, spo2_low_percent=88)
    assert (limits.bradycardia_bpm, limits.tachycardia_bpm, limits.spo2_severe_percent) == (None, None, None)


@pytest.mark.parametrize(
    ("name", "unset", "own"),
    [("bradycardia_bpm", 38, 40), ("tachycardia_bpm", 180, 140), ("spo2_severe_percent", 85, 92)],
)
def test_a_rule_gets_the_limit_that_is_set_or_else_its_stand_in(name, unset, own):
    for limits, number in ((Limits(), unset), (Limits(**{name: own}), own)):
        when = (Clause(value=name, above=number - 0.5, below=number + 0.5),)
        agent = TemporalAgent(RuleBase(rules=(Rule(condition="near", severity="high", when=when),)), limits)
        agent.step({}, 0)
        assert [finding.reason for finding in agent.findings] == ["near"]
