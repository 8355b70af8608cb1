import sys
from collections import Counter

import pytest

from benchmarks.soak.run import soak
from benchmarks.soak.ward import KILLS, OUTAGES


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_three_hours_reach_the_hub_whole_through_every_kind_of_fault(tmp_path):
    outcome, usages = soak(tmp_path, hours=3, faults=len(KILLS + OUTAGES), seed=2)
    assert outcome.journalled > 3 * 720
    assert (outcome.lost, outcome.silences, outcome.missed_events) == (0, 0, Counter())
    # A connection that is down for the moment takes a descriptor with it.
    first, last = usages[0]["gateway"], usages[-1]["gateway"]
    assert last.threads == first.threads and last.descriptors <= first.descriptors + 1
