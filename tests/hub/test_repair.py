import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsegate.hub.duties.repair import ASKED_AT_LEAST, GapRepair
from pulsegate.hub.ingest import gaps
from pulsegate.hub.store import schema


@pytest.fixture
def asked(site):
    """Takes one step, and returns the ranges that it asked for."""
    requests = []
    repair = GapRepair(site.database, lambda _topic, payload, _retain: requests.append(json.loads(payload)))

    def step(**options):
        requests.clear()
        repair.step(**options)
        return [(request["first_seq"], request["last_seq"]) for request in requests]

    return step


def answer(site, journal, ranges):
    site.hear(*(said for first_seq, last_seq in ranges for said in journal[first_seq - 1 : last_seq]))


@given(
    st.lists(st.tuples(st.sampled_from(["receive", "expect", "give_up"]), st.integers(1, 40)), max_size=60)
)
def test_the_gaps_are_exactly_what_has_not_come(steps):
    stream, settled, highest = gaps.Stream(1, 0, [], 0, 0, None, 0), set(), 0
    for step, seq in steps:
        if step == "give_up":
            stream.give_up(seq, seq + 4, 0)
            settled |= set(range(seq, min(seq + 4, highest) + 1))
        else:
            getattr(stream, step)(seq, 0)
            highest = max(highest, seq)
            settled |= {seq} if step == "receive" else set()
    missing = sorted(set(range(1, highest + 1)) - settled)
    assert [seq for first, last in stream.gaps for seq in range(first, last + 1)] == missing
    assert (stream.missing, stream.ask_at_s is not None) == (len(missing), bool(missing))


def test_too_many_gaps_are_joined_not_forgotten():
    stream = gaps.Stream(1, 0, [], 0, 0, None, 0)
    for seq in range(2, 6000, 2):
        stream.receive(seq, 0)
    assert len(stream.gaps) == gaps.MAX_GAPS
    assert {seq for first, last in stream.gaps for seq in range(first, last + 1)} >= set(range(1, 5998, 2))


def test_gaps_are_asked_for_until_they_are_filled_or_dropped(site, asked):
    device = site.speaker()
    said = [device.risk(0) for _ in range(40)]
    site.hear(*said[:2], *said[5:37], device.status())
    assert asked() == []
    site.now_s += 4
    assert asked() == [(3, 5), (38, 40)]
    assert asked() == []

    site.hear(device.status("offline"))
    site.now_s += 600
    assert asked() == []
    site.hear(device.status(), *said[37:])
    site.now_s += 4
    assert asked() == [(3, 5)]

    site.hear(device.dropped(1, 5))
    site.now_s += 3600
    assert asked() == []
    assert [(row.missing, row.lost) for row in site.rows(schema.streams)] == [(0, 3)]


def test_a_long_history_is_asked_for_from_both_ends_and_further_as_soon_as_a_part_has_come(site, asked):
    device = site.speaker()
    journal = [device.risk(0) for _ in range(1100)]
    site.hear(device.status())
    site.now_s += 4
    assert asked() == [(1001, 1100), (1, 400)]
    answer(site, journal, [(1001, 1100), (1, 399)])
    assert asked() == []
    answer(site, journal, [(400, 400)])
    assert asked() == [(901, 1000), (401, 800)]
    answer(site, journal, [(901, 1000), (401, 800)])
    assert asked() == [(801, 900)]


def test_alarms_that_overtake_other_messages_do_not_put_off_an_old_gap(site, asked):
    device, ranges = site.speaker(), []
    site.hear(*[device.risk(0) for _ in range(10)][5:])
    for number in range(4):
        overtaken = device.risk(0)
        site.hear(device.alarm(id=str(number)))
        site.now_s += 1
        site.hear(overtaken)
        ranges += asked()
    assert ranges == [(1, 5)]


def test_old_gaps_are_asked_for_while_new_ones_keep_opening(site, asked):
    device = site.speaker()
    site.hear(*[device.risk(0) for _ in range(2000)][1::100])
    site.now_s += 4
    assert {(1, 400), (1802, 1901)} <= set(asked())


def test_a_gap_that_was_noted_before_the_clock_was_set_back_is_asked_for(site, asked):
    site.hear(site.speaker().status(last_seq=5))
    site.now_s -= 3600
    assert asked() == [(1, 5)]


def test_a_device_that_does_not_answer_leaves_room_for_one_that_does(site, asked):
    site.hear(site.speaker("deaf").status(last_seq=100_000))
    site.now_s += 4
    assert asked() == [(99_901, 100_000), (1, 400)]
    site.now_s += 3
    site.hear(site.speaker().status(last_seq=300))
    site.now_s += 4
    assert asked() == [(99_991, 100_000), (1, 40), (1, 300)]


def test_repair_goes_on_slowly_while_storing_is_behind(site, asked):
    site.hear(site.speaker().status(last_seq=1000))
    site.now_s += 4
    assert sum(last - first + 1 for first, last in asked(room=-5000)) == ASKED_AT_LEAST
