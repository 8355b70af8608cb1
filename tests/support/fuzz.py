"""Seeded damage to sound inputs, and a cap on what reading them may cost."""

import re
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

CPU_CAP_S = 20
"""Far above any sound run, and not stretched by other load: it catches an endless loop, not a slow one."""
MEMORY_CAP_MIB = 400

INSERTS = [
    *(bytes([byte]) for byte in b'\0\n\r",;\t :-.!#[]{0'),
    *(b"", b"\xff\xfe", b"nan", b"inf", b"1e999", b"1e-320", b"9" * 400, b"-1", b"25:61:61", b"True"),
    *("٣".encode(), b"[" * 3000, b"," * 3000, b" " * 3000, b"9999-12-31 00:00:00"),
]
ODD_VALUES = [
    *(b"0", b"-1", b"1e308", b"1e-320", b"9" * 19, b"9" * 400, b"1000000", b"nan", b"inf", b"true", b"null"),
    *(b"[]", b"{}", b"[[1]]", b"[" * 3000, b'""', b'" "', b'"\\u0000"', b'"\\ud800"', b'"../.."', b'"/"'),
    *(b'"%s"' % (b"a" * 5000), b'"0001-01-01T00:00:00+23:59"', b'"9999-12-31T23:59:59-23:59"'),
]
_VALUE = re.compile(rb'(?<=[:=\[,]) ?("[^"\n]*"(?!:)|-?\d[\d.e-]*|true|false|null)')


def damaged(data, rng, reach=(10**6,)):
    """Cuts, overwrites and insertions, each within one of `reach` bytes of the start."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 3, 30])):
        at = rng.randrange(min(len(data), rng.choice(reach)) + 1)
        insert = rng.choice(INSERTS)
        match rng.randrange(8):
            case 0:
                del data[at:]
            case 1 if len(data) < 50_000:
                data = data.replace(data[at : at + rng.choice([1, 2])] or b"\n", insert[:20])
            case 2 | 3 | 4:
                data[at : at + len(insert)] = insert
            case _:
                data[at : at + rng.choice([0, 1, 9])] = insert
    return bytes(data)


def spoiled(data, rng):
    """JSON or TOML, mostly with one odd value, because broken syntax never reaches our own checks."""
    if rng.random() < 0.25:
        return damaged(data, rng)
    start, end = rng.choice(list(_VALUE.finditer(data))).span(1)
    return data[:start] + rng.choice(ODD_VALUES) + data[end:]


@contextmanager
def capped():
    """Fails past the CPU cap and, on Linux, if the peak memory has risen by more than its cap."""
    before = signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"it took over {CPU_CAP_S} s of CPU"))
    signal.setitimer(signal.ITIMER_PROF, CPU_CAP_S)
    if is_linux := Path("/proc/self/clear_refs").exists():
        Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from the present size.
        peak_mib = _peak_mib()
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
    assert not is_linux or _peak_mib() - peak_mib < MEMORY_CAP_MIB


def _peak_mib():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
