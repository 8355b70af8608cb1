import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from pulsegate.common.errors import InputError
from pulsegate.gateway.journal import Entry, Journal, JournalConfig, find_journals
from pulsegate.gateway.journal.reserve import SLOT_BYTES, Kept, Reserve
from pulsegate.gateway.journal.store import PAGE_BYTES
from tests.support.card import card_without_space
from tests.support.drafts import alarm, drafts, risk, routine, strip, vitals

DAY_S = 86_400


@pytest.fixture
def clock():
    return SimpleNamespace(now_s=1000.0)


@pytest.fixture
def open_journal(tmp_path, clock):
    return lambda **caps: Journal(tmp_path, "bed-1", "live", JournalConfig(**caps), lambda: clock.now_s)


def drain(journal):
    delivered = []
    while journal.backlog:
        entries = journal.pending(100)
        journal.mark_delivered(entries)
        delivered += entries
    return delivered


def first_file(tmp_path):
    return tmp_path / "journal/live/bed-1/000001.sqlite"


def overwrite(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


def test_seq_runs_across_topics_and_each_start_begins_a_stream(open_journal):
    with open_journal() as journal:
        journal.append(drafts(risk(), vitals(), alarm(), strip()))
        first = drain(journal)
    with open_journal() as journal:
        journal.append(drafts(risk()))
        (later,) = drain(journal)
    assert [(entry.topic, entry.seq) for entry in first] == [
        ("alarm", 3),
        ("strip", 4),
        ("risk", 1),
        ("vitals", 2),
    ]
    message = json.loads(later.payload)
    assert (message["stream"], message["seq"]) == (later.stream, 1) != (first[0].stream, 1)
    assert (message["time"], message["valid_until"]) == ("2026-03-01T08:00:00Z", "2026-03-01T08:00:30Z")


def test_earlier_streams_answer_resends_until_the_caps_have_taken_them(open_journal):
    written = {}
    for count in (3, 0, 5):
        with open_journal() as journal:
            journal.append(routine(count))
            written[journal.position[0]] = drain(journal)
    first, _, third = written
    with open_journal(max_megabytes=0.1) as journal:
        assert journal.earlier_streams == {first: 3, third: 5}
        assert list(journal.requeue(first, 2, 9)) + list(journal.requeue(third, 1, 1)) == [[(4, 9)], []]
        assert drain(journal) == [*written[first][1:], written[third][0]]
        for _ in range(20):
            journal.append(routine(20))
        fourth, _ = journal.position
    with open_journal() as journal:
        assert (journal.earlier_streams, list(journal.requeue(first, 1, 3))) == ({fourth: 400}, [[(1, 3)]])


def test_a_deferred_message_is_undelivered_and_spared_but_not_pending(open_journal):
    with open_journal(max_megabytes=0.1) as journal:
        journal.append(drafts(alarm("a"), alarm("b")))
        for entry in journal.pending(9):
            journal.defer(entry)
        assert (journal.pending(9), journal.backlog, journal.has_undelivered_alarms()) == ([], 2, True)
        for _ in range(20):
            journal.append(routine(20))
        assert (journal.recall("alarm", 1), journal.pending(1)[0].seq) == (1, 2)
        assert (journal.recall("alarm"), [entry.seq for entry in drain(journal)[:2]]) == (1, [1, 2])


def test_a_power_cut_while_the_reserve_is_written_leaves_what_it_held_before(tmp_path):
    reserve = Reserve(path := tmp_path / "reserve")
    reserve.take_room()
    entries = [Entry("stream", seq, "alarm", bytes(400)) for seq in range(1, 1001)]
    reserve.keep(before := Kept(entries[:1], [alarm()]))
    reserve.keep(Kept(entries, []))
    newest = Reserve(path).kept.entries
    assert (len(newest) > 500, newest[-1].seq, path.stat().st_size) == (True, 1000, 2 * SLOT_BYTES)
    overwrite(path, 5000, b"torn")
    assert Reserve(path).kept == before


def test_a_killed_process_loses_nothing_that_was_appended(tmp_path, open_journal):
    script = f"""
import os, pathlib
from pulsegate.gateway.journal import Journal
from tests.support.card import card_without_space
from tests.support.drafts import routine
journal = Journal(pathlib.Path({str(tmp_path)!r}), "bed-1", "live")
for _ in range(5):
    journal.append(routine(100))
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    with open_journal() as journal:
        assert [entry.seq for entry in drain(journal)] == list(range(1, 501))


def test_open_alarms_survive_a_restart_in_their_latest_state(open_journal):
    with open_journal() as journal:
        journal.append(drafts(alarm("a"), alarm("b"), alarm("c")))
        journal.append(drafts(alarm("a", "cleared"), alarm("b", "acknowledged")))
        drain(journal)
    with open_journal() as journal:
        assert journal.open_alarms == [alarm("b", "acknowledged"), alarm("c")]


def test_a_replay_shares_nothing_with_the_live_journal(tmp_path, open_journal):
    with open_journal() as live, Journal(tmp_path, "bed-1", "replay") as replayed:
        live.append(drafts(alarm()))
        assert (replayed.open_alarms, replayed.backlog) == ([], 0)
    assert list(find_journals(tmp_path)) == [("bed-1", "live"), ("bed-1", "replay")]


def test_a_second_process_is_refused(open_journal):
    with open_journal(), pytest.raises(InputError, match="another pulsegate"):
        open_journal()


def test_a_file_of_another_format_is_refused_and_kept(tmp_path, open_journal):
    open_journal().close()
    with closing(sqlite3.connect(first_file(tmp_path))) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="format 3"):
        open_journal()
    assert first_file(tmp_path).exists()


def test_a_full_journal_drops_and_counts_the_oldest_routine_messages_and_no_alarm(tmp_path, open_journal):
    with open_journal(max_megabytes=0.2) as journal:
        journal.append(drafts(alarm("old"), strip("old")))
        for _ in range(100):
            journal.append(routine(20))
        journal.append(drafts(alarm("new")))
    with open_journal() as journal:
        seqs = [entry.seq for entry in drain(journal)]
        assert seqs[:3] == [1, 2003, 2]
        assert seqs[3:] == list(range(3 + journal.dropped, 2003))
        assert 1500 < journal.dropped < 1900
    assert first_file(tmp_path).stat().st_size < 0.25e6


def test_dropping_delivered_messages_is_no_loss(open_journal):
    with open_journal(max_megabytes=0.1) as journal:
        for _ in range(50):
            journal.append(routine(20))
            drain(journal)
        stream, _ = journal.position
        (gone,) = journal.requeue(stream, 1, 10**9)
        held = [entry.seq for entry in drain(journal)]
        assert (gone, held[-1], journal.dropped) == ([(1, held[0] - 1)], 1000, 0)


def test_age_counts_running_time_across_restarts_and_spares_undelivered_alarms(open_journal, clock):
    with open_journal(max_age_days=2) as journal:
        journal.append(drafts(alarm(), risk(), vitals()))
        clock.now_s += 1.5 * DAY_S
        journal.append(drafts(risk()))
    clock.now_s = 5.0
    with open_journal(max_age_days=2) as journal:
        journal.append(drafts(risk()))
        assert journal.dropped == 0
        clock.now_s += DAY_S
        journal.append(drafts(risk()))
        assert ([entry.seq for entry in drain(journal)], journal.dropped) == ([1, 4, 1, 2], 2)


def test_dates_that_jump_purge_nothing(open_journal):
    with open_journal(max_age_days=1) as journal:
        for jump_s in (0, -3600, 14 * DAY_S):
            journal.append(drafts(risk(), first_s=jump_s))
    with open_journal(max_age_days=1) as journal:
        journal.append(drafts(risk(), first_s=14 * DAY_S))
        assert len(drain(journal)) == 4


def test_a_range_is_queued_again_once_however_often_it_is_asked_for(open_journal):
    with open_journal() as journal:
        journal.append(routine(1300))
        drain(journal)
        stream, _ = journal.position
        for _ in range(2):
            assert not any(journal.requeue(stream, 101, 2**53))
        assert [entry.seq for entry in drain(journal)] == list(range(101, 1301))
        assert list(journal.requeue("another", 5, 9)) == [[(5, 9)]]


def test_damage_to_any_one_page_costs_only_counted_messages_and_alarms_go_on(tmp_path):
    with Journal(tmp_path / "whole", "bed-1", "live") as journal:
        journal.append([*drafts(alarm("open")), *routine(59)])
        written = {entry.payload for entry in journal.pending(100)}
    whole = first_file(tmp_path / "whole").read_bytes()
    unreadable = []
    for page in range(len(whole) // PAGE_BYTES):
        state = tmp_path / str(page)
        first_file(state).parent.mkdir(parents=True)
        first_file(state).write_bytes(whole)
        overwrite(first_file(state), page * PAGE_BYTES, b"\xa5" * PAGE_BYTES)
        with Journal(state, "bed-1", "live") as journal:
            journal.append(drafts(alarm("live")))
            delivered = drain(journal)
            saved = [entry for entry in delivered if entry.payload in written]
            assert [json.loads(entry.payload)["id"] for entry in delivered if entry not in saved] == ["live"]
            assert len({(entry.stream, entry.seq) for entry in delivered}) == len(delivered)
            assert len(saved) + journal.dropped == 60 or page == 0  # Without it, nothing can be read.
            if len(saved) < 55:
                unreadable.append(page)
        with Journal(state, "bed-1", "live") as journal:
            assert "set aside" in journal.problem
            assert journal.is_durable
    assert len(unreadable) <= 2  # The file's header, and the root of the messages.


def test_a_flipped_byte_in_a_message_is_never_sent(tmp_path, open_journal):
    with open_journal() as journal:
        journal.append(drafts(risk(2), vitals()))
    overwrite(first_file(tmp_path), first_file(tmp_path).read_bytes().index(b'"level":2') + 8, b"0")
    with open_journal() as journal:
        assert ([entry.topic for entry in drain(journal)], journal.dropped) == (["vitals"], 1)


def test_a_full_card_stops_nothing_and_the_journal_returns_to_it(open_journal, clock):
    with open_journal() as journal:
        journal.append([*drafts(alarm("before")), *routine(10)])
        old_stream, _ = journal.position
        with card_without_space():
            journal.append(drafts(alarm("during")))
            delivered = drain(journal)
            clock.now_s += 60
            journal.append(routine(4))
            problem = journal.problem
        new_stream, _ = journal.position
        clock.now_s += 60
        journal.append(routine(2))
        assert journal.problem is None
    assert "kept in memory" in problem
    assert [(entry.stream, entry.seq) for entry in delivered[:2]] == [(new_stream, 1), (old_stream, 1)]
    assert (len(delivered), new_stream != old_stream) == (12, True)
    with open_journal() as journal:
        assert [(entry.stream, entry.seq) for entry in drain(journal)] == [
            (new_stream, n) for n in range(2, 8)
        ]
        assert [open_alarm.id for open_alarm in journal.open_alarms] == ["before", "during"]


def test_starting_on_a_full_card_keeps_the_backlog_and_the_open_alarms(open_journal):
    with open_journal() as journal:
        journal.append([*drafts(alarm()), *routine(10)])
    with card_without_space(), open_journal() as journal:
        journal.append(drafts(risk(2)))
        open_alarms, delivered = journal.open_alarms, drain(journal)
    assert (open_alarms, len(delivered)) == ([alarm()], 12)


def test_thousands_of_equal_failures_make_a_few_log_lines(open_journal, clock, caplog, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
    with open_journal() as journal:
        for _ in range(10_000):
            clock.now_s += 30
            journal.append(drafts(vitals()))
        assert journal.backlog == 10_000
    assert [record.levelname for record in caplog.records] == ["ERROR"]
    assert "No space left" in caplog.text
