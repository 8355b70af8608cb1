"""Unix signals as plain calls."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def handling(signals: Iterable[signal.Signals], call: Callable[[], object]) -> Iterator[None]:
    """`call` runs on the main thread in the middle of anything, so it should only set a flag."""
    before = {number: signal.signal(number, lambda *_: call()) for number in signals}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
