"""Asks Linux to wake this thread, and those that it starts, on time."""

import os
import struct
import sys
from contextlib import suppress

_SCHED_SETATTR = {"aarch64": 274, "x86_64": 314}
_SCHED_ATTR = struct.Struct("IIQiIQQQ")
_TURN_NS = 100_000


def ask_for_realtime(priority: int) -> bool:
    """It takes root, CAP_SYS_NICE or an rtprio limit."""
    if sys.platform == "linux":
        with suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
            return True
    return False


def ask_for_short_turns() -> None:
    """From Linux 6.12 a thread that asks for short turns gets them sooner. It needs no privilege."""
    if sys.platform == "linux" and sys.maxsize > 2**32 and (call := _SCHED_SETATTR.get(os.uname().machine)):
        import ctypes  # Python has no wrapper for this call.

        wish = _SCHED_ATTR.pack(_SCHED_ATTR.size, os.SCHED_OTHER, 0, os.nice(0), 0, _TURN_NS, 0, 0)
        ctypes.CDLL(None).syscall(ctypes.c_long(call), ctypes.c_long(0), wish, ctypes.c_long(0))
