"""Numbers and keeps messages, and goes on when the card is full or damaged.

Every start begins a new stream. No file can prove that it is not an earlier copy of itself, or has not lost
its end, and going on under the old stream would then give a used seq to a new message.

A store that fails is retired: it takes nothing new, its backlog still goes out, and a new stream begins.
"""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import msgspec

from pulsegate.common.errors import InputError
from pulsegate.common.settings import Settings
from pulsegate.gateway.journal.files import StoreFolder
from pulsegate.gateway.journal.reserve import MAX_ENTRIES, Kept, Reserve
from pulsegate.gateway.journal.store import BATCH_ROWS, Entry, Store, is_damage
from pulsegate.gateway.protocol import wire
from pulsegate.gateway.protocol.messages import RISK_VALID_S, Alarm, Body, Envelope, Origin, Risk

log = logging.getLogger(__name__)

MEMORY_CAP_BYTES = 8 * 2**20
CARD_RETRY_S = 30.0
KEEP_RETIRED_S = 86_400.0
"""For receivers to repair their gaps in the old stream."""
AGE_CHECK_S = 600.0
MARKS_PER_COMMIT = 2000
EARLIER_STREAMS = 30

_decode_alarm = msgspec.json.Decoder(Alarm).decode


class JournalConfig(Settings, frozen=True, kw_only=True):
    max_megabytes: Annotated[float, msgspec.Meta(ge=0.1, le=100_000)] = 500
    max_age_days: Annotated[float, msgspec.Meta(gt=0, le=36_500)] = 30
    """Days of running, by the monotonic clock: a wrong date never purges anything."""


class Draft(NamedTuple):
    """A message that has no number yet."""

    body: Body
    time: datetime
    time_synced: bool
    age_s: float | None = None
    """How long ago `time` was. Only live data has one."""


class Journal:
    """One device's messages from one kind of source. Thread-safe; only opening it raises."""

    def __init__(
        self,
        state_dir: Path,
        device: str,
        origin: Origin,
        config: JournalConfig | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.device = device
        self.origin: Origin = origin
        self.present_risk: Entry | None = None
        """The newest risk, if it was made since the journal was opened."""
        self._config = config or JournalConfig()
        self._clock = clock
        self._lock = threading.Lock()
        self._folder = StoreFolder(state_dir, device, origin)
        self._reserve = Reserve(self._folder.path / "reserve")
        self._opened_s = clock()
        self._alarms: dict[str, Alarm] = {}
        self._has_unsaved_alarms = False
        self._stores: list[Store] = []
        """Oldest first. Only the last takes new messages."""
        self._dropped_with_removed = 0
        self._uncommitted_marks = 0
        self._failure = ""
        self._card_retry_at_s = clock() + CARD_RETRY_S
        self._age_check_at_s = clock()
        self._remove_retired_at_s = clock() + KEEP_RETIRED_S
        try:
            self._open_stores()
        except InputError:
            self.close()
            raise
        self._runtime_offset_s = self._stores[-1].last_runtime_s - clock()

    @property
    def position(self) -> tuple[str, int]:
        """The present stream and its last seq."""
        store = self._stores[-1]
        return store.stream, store.last_seq

    @property
    def name(self) -> str:
        """Random, and the same after a restart."""
        return self._stores[-1].first_stream

    @property
    def elapsed_s(self) -> float:
        return self._clock() - self._opened_s

    @property
    def earlier_streams(self) -> dict[str, int]:
        """The last seq of each of the latest, oldest first."""
        with self._lock:
            ends = [end for store in self._stores for end in store.stream_ends(EARLIER_STREAMS + 1).items()]
            return dict([end for end in ends if end[0] != self._stores[-1].stream][-EARLIER_STREAMS:])

    @property
    def backlog(self) -> int:
        return sum(store.backlog for store in self._stores)

    @property
    def dropped(self) -> int:
        return self._dropped_with_removed + sum(store.dropped for store in self._stores)

    @property
    def is_durable(self) -> bool:
        return self._stores[-1].path is not None

    @property
    def problem(self) -> str | None:
        if not self.is_durable:
            return f"{self._failure}; messages are kept in memory until the card can be written"
        if self._folder.holds_damaged or any(store.damaged for store in self._stores):
            return "a damaged journal file was set aside"
        return None

    @property
    def open_alarms(self) -> list[Alarm]:
        """The latest state of each alarm that has not cleared."""
        with self._lock:
            return list(self._alarms.values())

    def append(self, drafts: Sequence[Draft]) -> None:
        """Number the messages and commit them together."""
        with self._lock:
            alarms = [draft.body for draft in drafts if isinstance(draft.body, Alarm)]
            self._alarms |= {alarm.id: alarm for alarm in alarms}
            self._alarms = {key: alarm for key, alarm in self._alarms.items() if alarm.state != "cleared"}
            self._has_unsaved_alarms |= bool(alarms)
            self._return_to_card()
            if self._clock() >= self._remove_retired_at_s:
                self._remove_drained()
            while True:  # It ends at the latest with a store in memory.
                store = self._stores[-1]
                entries = [self._number(draft, store, step) for step, draft in enumerate(drafts, 1)]
                with self._surviving(store):
                    open_alarms = self._encoded_alarms() if self._has_unsaved_alarms else None
                    store.append(entries, self._runtime_s, open_alarms)
                    self._has_unsaved_alarms = False
                    break
            self._fill_reserve()
            self.present_risk = next((e for e in entries[::-1] if e.topic == Risk.topic), self.present_risk)
            with self._surviving(store):
                self._enforce_caps(store)

    def pending(self, limit: int, skip_topics: Collection[str] = ()) -> list[Entry]:
        """What to send next: up to `limit` from each stream, alarms first."""
        entries: list[Entry] = []
        with self._lock:
            for store in self._stores[::-1]:
                with self._surviving(store):
                    entries += store.pending(limit, skip_topics)
        return sorted(entries, key=lambda entry: entry.topic != Alarm.topic)

    def newest_pending(self, topic: str, after_seq: int, limit: int) -> list[Entry]:
        """The latest pending messages of one topic, oldest first. `after_seq` is of the present stream."""
        with self._lock, self._surviving(self._stores[-1]):
            return self._stores[-1].newest_pending(topic, after_seq, limit)
        return []

    def has_undelivered_alarms(self) -> bool:
        with self._lock:
            for store in self._stores:
                with self._surviving(store):
                    if store.undelivered_alarms(1):
                        return True
        return False

    def defer(self, entry: Entry) -> None:
        """It stays undelivered, but is not pending until `recall`."""
        with self._lock:
            for store in self._holders_of(entry.stream):
                with self._surviving(store):
                    store.defer(entry)

    def recall(self, topic: str, limit: int = BATCH_ROWS) -> int:
        """Make the newest deferred messages of a topic pending again. Returns how many that was."""
        count = 0
        with self._lock:
            for store in self._stores[::-1]:
                with self._surviving(store):
                    count += store.recall(topic, limit - count)
        return count

    def mark_delivered(self, entries: Sequence[Entry]) -> None:
        with self._lock:
            self._uncommitted_marks += len(entries)
            for store in self._stores:
                with self._surviving(store):
                    store.mark_delivered(entry for entry in entries if store.holds_stream(entry.stream))
                    if self._uncommitted_marks >= MARKS_PER_COMMIT:
                        store.commit()
            self._uncommitted_marks %= MARKS_PER_COMMIT
            self._fill_reserve()

    def requeue(self, stream: str, first_seq: int, last_seq: int) -> Iterator[list[tuple[int, int]]]:
        """Queue a range again, one short step at a time. Each step yields the ranges that are gone."""
        present_stream, present_seq = self.position
        if stream == present_stream:
            last_seq = min(last_seq, present_seq)
        while first_seq <= last_seq:
            held: list[int] = []
            with self._lock:
                for store in self._holders_of(stream):
                    with self._surviving(store):
                        held = store.requeue(stream, first_seq, last_seq)
            end_seq = held[-1] if len(held) == BATCH_ROWS else last_seq
            edges = zip([first_seq - 1, *held], [*held, end_seq + 1], strict=True)
            yield [(before + 1, after - 1) for before, after in edges if after - before > 1]
            first_seq = end_seq + 1

    def close(self) -> None:
        with self._lock:
            self._remove_drained()
            for store in self._stores:
                store.close()
            self._folder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_stores(self) -> None:
        is_usable = False
        for path in self._folder.paths():
            is_usable = False
            try:
                store = Store(path)
            except (sqlite3.Error, UnicodeDecodeError) as error:
                self._note_failure(path, error)
                if is_damage(error):
                    self._folder.set_aside(path)
                continue
            for older in self._stores:
                older.retire(damaged=False)
            self._stores.append(store)
            try:
                try:
                    store.load()
                    store.begin_stream()
                finally:
                    self._alarms = {alarm.id: alarm for alarm in map(_decode_alarm, store.open_alarms())}
                is_usable = True
            except (sqlite3.Error, msgspec.DecodeError) as error:
                self._note_failure(path, error)
                store.retire(damaged=is_damage(error))
        in_files = self._stores
        if not is_usable:
            self._begin_stream(try_card=True)
        self._empty_reserve(in_files)

    def _empty_reserve(self, in_files: list[Store]) -> None:
        """Take back what the last run could keep nowhere else."""
        if self.origin == "live":
            self._reserve.take_room()
        kept = self._reserve.kept
        if kept.open_alarms is not None:
            self._alarms, self._has_unsaved_alarms = {alarm.id: alarm for alarm in kept.open_alarms}, True
        for stream, entries in groupby(kept.entries, lambda entry: entry.stream):
            if not any(store.holds_stream(stream) for store in in_files):
                store = Store(None, stream)
                store.append(list(entries), 0.0, None)
                self._stores.insert(-1, store)

    def _fill_reserve(self) -> None:
        in_memory = [store for store in self._stores if store.path is None]
        if self.origin == "live" and (in_memory or self._reserve.kept != Kept()):
            entries = [entry for store in in_memory for entry in store.undelivered_alarms(MAX_ENTRIES)]
            is_saved = self.is_durable and not self._has_unsaved_alarms
            self._reserve.keep(Kept(entries, None if is_saved else list(self._alarms.values())))

    def _holders_of(self, stream: str) -> list[Store]:
        return [store for store in self._stores if store.holds_stream(stream)]

    def _begin_stream(self, *, try_card: bool) -> None:
        for older in self._stores:
            older.retire(damaged=False)
        store = Store(None)
        store.append([], 0.0, self._encoded_alarms())
        self._stores = [*self._stores, store]
        self._remove_retired_at_s = self._clock() + KEEP_RETIRED_S
        self._card_retry_at_s = self._clock() + (0 if try_card else CARD_RETRY_S)
        self._return_to_card()

    def _return_to_card(self) -> None:
        """A stream in memory is complete, so it can go on in a file under the same name."""
        if self.is_durable or self._clock() < self._card_retry_at_s:
            return
        self._card_retry_at_s = self._clock() + CARD_RETRY_S
        try:
            on_card = self._folder.adopt(self._stores[-1])
        except (sqlite3.Error, OSError) as error:
            self._note_failure(self._folder.path, error)
            self._remove_retired_at_s = self._clock()  # That may free enough for the next try.
            return
        self._stores[-1].close()
        self._stores = [*self._stores[:-1], on_card]
        if self.origin == "live":
            self._reserve.take_room()

    @contextmanager
    def _surviving(self, store: Store) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if store.path is None or isinstance(error, sqlite3.ProgrammingError):
                raise
            self._note_failure(store.path, error)
            store.retire(damaged=is_damage(error))
            if store is self._stores[-1]:
                # A file that fails at once would be followed by endless others.
                self._begin_stream(try_card=is_damage(error) and not store.is_empty)

    def _note_failure(self, path: Path, error: Exception) -> None:
        if str(error) != self._failure:
            log.error("The journal cannot use %s: %s", path, error)
        self._failure = str(error)

    def _remove_drained(self) -> None:
        drained = [store for store in self._stores[:-1] if store.backlog == 0]
        self._stores = [store for store in self._stores if store not in drained]
        for store in drained:
            self._dropped_with_removed += store.dropped
            store.close()
            if store.path:
                (self._folder.set_aside if store.damaged else self._folder.remove)(store.path)

    def _number(self, draft: Draft, store: Store, step: int) -> Entry:
        envelope = Envelope(
            device=self.device,
            stream=store.stream,
            seq=store.last_seq + step,
            time=draft.time,
            time_synced=draft.time_synced,
            source=self.origin,
            valid_until=draft.time + timedelta(seconds=RISK_VALID_S)
            if isinstance(draft.body, Risk)
            else None,
            elapsed_s=None if draft.age_s is None else round(self.elapsed_s - draft.age_s, 2),
        )
        return Entry(store.stream, envelope.seq, draft.body.topic, wire.encode(envelope, draft.body))

    def _encoded_alarms(self) -> dict[str, bytes]:
        return {key: msgspec.json.encode(alarm) for key, alarm in self._alarms.items()}

    @property
    def _runtime_s(self) -> float:
        return self._clock() + self._runtime_offset_s

    def _enforce_caps(self, store: Store) -> None:
        """What goes here is committed with the next messages."""
        cap_bytes = self._config.max_megabytes * 1e6
        if store.path is None:
            cap_bytes = min(cap_bytes, MEMORY_CAP_BYTES)
        dropped_before = store.dropped
        rows = min(int(cap_bytes / 20_000), BATCH_ROWS)  # A few percent of a small journal.
        while store.used_bytes > cap_bytes and store.drop_oldest(rows):
            pass
        if self._clock() >= self._age_check_at_s and not store.drop_older_than(
            self._runtime_s - self._config.max_age_days * 86_400
        ):
            self._age_check_at_s = self._clock() + AGE_CHECK_S
        if store.dropped and not dropped_before:
            log.warning("The journal has reached a cap, and is dropping its oldest undelivered messages")
