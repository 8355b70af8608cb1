from benchmarks.delivery.faults import FAULTS, run


def test_nothing_is_lost_or_doubled_through_every_kind_of_fault(tmp_path):
    outcome = run(tmp_path, messages=5000, faults=2 * len(FAULTS), seed=1, patience_s=60)
    assert outcome.committed >= 5000
    assert (outcome.lost, outcome.twice) == (0, 0)
