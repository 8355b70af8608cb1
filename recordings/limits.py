"""What a recording may hold at most. Each limit is well above real use, and checked before the work."""

from pulsegate.common.errors import InputError
from pulsegate.sensors.chunks import SignalKind

MAX_TEXT_BYTES = 16 * 2**30
MAX_LINE_BYTES = 32 * 2**20
MAX_WFDB_HEADER_BYTES = 2**20
MAX_BDF_BYTES = 64 * 2**20
MAX_ARRAY_BYTES = 2 * 2**30
MAX_PRESSURES = 20_000
MAX_HEADER_LINES = 2000
MAX_DURATION_S = 31 * 86_400
MAX_RATE_HZ = 50_000
MIN_RATE_HZ: dict[SignalKind, float] = {"ecg": 40, "ppg": 10, "cuff": 10}


def check_sampling(kind: SignalKind, rate_hz: float, length: int) -> None:
    if length == 0:
        raise InputError("it holds no samples.")
    if rate_hz < MIN_RATE_HZ[kind]:
        raise InputError(
            f"it has {rate_hz:.3g} samples a second, too few to see each heartbeat. "
            f"Record {kind} at {MIN_RATE_HZ[kind]:g} Hz or more."
        )
    if not rate_hz <= MAX_RATE_HZ:
        raise InputError(
            f"its rate, {rate_hz:.6g} Hz, is over the limit of {MAX_RATE_HZ} Hz. Check `rate_hz=`."
        )
    check_duration(length / rate_hz)


def check_duration(duration_s: float) -> None:
    if duration_s > MAX_DURATION_S:
        raise InputError(
            f"it spans {duration_s / 86_400:.0f} days, over the limit of "
            f"{MAX_DURATION_S // 86_400}. Check its times, or split it."
        )
