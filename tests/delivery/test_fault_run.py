import pytest

from benchmarks.delivery.fault_kinds import FAULTS
from benchmarks.delivery.faults import run


@pytest.mark.timeout(900)
def test_through_every_kind_of_fault_no_message_is_lost_and_every_alarm_is_paged(tmp_path):
    outcome = run(tmp_path, messages=5000, plan=list(FAULTS), seed=1)
    assert outcome.messages >= 5000 and outcome.alarms > 1000
    assert outcome.is_whole, outcome
