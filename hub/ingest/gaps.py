"""Which numbers of a stream are still missing, and when to ask for them."""

from bisect import bisect_left
from dataclasses import dataclass

MAX_GAPS = 1000
REWIND_LOOK_BACK = 1000
FIRST_ASK_S = 3.0
"""Time for a message that was merely overtaken."""


@dataclass(slots=True)
class Stream:
    """A row of `streams`."""

    id: int
    last_seq: int
    gaps: list[list[int]]
    """Rising ranges, both ends included."""
    missing: int
    lost: int
    """Messages that will never come: the device has dropped them, or they cannot be read."""
    ask_at_s: float | None
    asks: int

    def expect(self, last_seq: int, now_s: float) -> None:
        """The device has journalled everything up to `last_seq`."""
        if last_seq <= self.last_seq:
            return
        if self.gaps and self.gaps[-1][1] == self.last_seq:
            self.gaps[-1][1] = last_seq
        else:
            self.gaps.append([self.last_seq + 1, last_seq])
        self.missing += last_seq - self.last_seq
        self.last_seq = last_seq
        self._limit_gaps()
        self.ask_soon(now_s)

    def receive(self, seq: int, now_s: float) -> None:
        self.expect(seq - 1, now_s)
        if seq > self.last_seq:
            self.last_seq = seq
        else:
            self._close(seq, seq, now_s)

    def rewind(self, seq: int, now_s: float) -> None:
        """This seq has come with other content, so the device counts anew from here, or from before."""
        if seq > self.last_seq or any(first <= seq <= last for first, last in self.gaps):
            return  # That is known already.
        self.give_up(seq, self.last_seq, now_s)
        first_seq = max(1, seq - REWIND_LOOK_BACK)
        self._close(first_seq, seq, now_s)
        self.last_seq = first_seq - 1
        self.expect(seq - 1, now_s)

    def give_up(self, first_seq: int, last_seq: int, now_s: float) -> None:
        self.lost += self._close(first_seq, last_seq, now_s)

    def ask_soon(self, now_s: float) -> None:
        if self.gaps:
            self.ask_at_s, self.asks = min(self.ask_at_s or now_s + FIRST_ASK_S, now_s + FIRST_ASK_S), 0

    def _close(self, first_seq: int, last_seq: int, now_s: float) -> int:
        start = end = bisect_left(self.gaps, first_seq, key=lambda gap: gap[1])
        while end < len(self.gaps) and self.gaps[end][0] <= last_seq:
            end += 1
        if start == end:
            return 0
        touched = self.gaps[start:end]
        ends = ([touched[0][0], first_seq - 1], [last_seq + 1, touched[-1][1]])
        self.gaps[start:end] = rest = [gap for gap in ends if gap[0] <= gap[1]]
        closed = _size(touched) - _size(rest)
        self.missing -= closed
        self._limit_gaps()
        if not self.gaps:
            self.ask_at_s, self.asks = None, 0
        self.ask_soon(now_s)  # Never later: each alarm that overtakes a message opens a gap, and closes it.
        return closed

    def _limit_gaps(self) -> None:
        # Joining two gaps only means that what lies between them is sent once more.
        if len(self.gaps) > MAX_GAPS:
            self.missing += self.gaps[1][0] - self.gaps[0][1] - 1
            self.gaps[:2] = [[self.gaps[0][0], self.gaps[1][1]]]


def _size(gaps: list[list[int]]) -> int:
    return sum(last - first + 1 for first, last in gaps)
