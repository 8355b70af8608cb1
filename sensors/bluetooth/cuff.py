"""A cuff with the standard blood-pressure profile. It wakes after a reading, and sends its memory."""

import math
from collections.abc import Callable
from datetime import datetime, timedelta

from pulsegate.sensors.bluetooth import profiles
from pulsegate.sensors.bluetooth.driver import BluetoothDriver
from pulsegate.sensors.bluetooth.profiles import CuffRecord
from pulsegate.sensors.buses import Gatt, SensorError
from pulsegate.sensors.chunks import Pressure
from pulsegate.sensors.config import BluetoothCuffConfig
from pulsegate.sensors.drivers.cuff import REPEAT_S, why_impossible
from pulsegate.sensors.drivers.reports import Refusal, Report, StoredPressure

_CLOCKS = (profiles.CURRENT_TIME, profiles.DATE_TIME)
_QUIET_S = 1.5
"""After this long without a record, the cuff has sent them all."""
MOST_RECORDS = 1000
_BELIEVABLE_AGE = timedelta(days=30)


class BluetoothCuff(BluetoothDriver):
    poll_s = 0.1

    def __init__(
        self,
        gatt: Gatt,
        config: BluetoothCuffConfig,
        now_s: float,
        local_time: Callable[[], datetime] = datetime.now,
    ) -> None:
        super().__init__(gatt, config.address, now_s)
        self._user, self._local_time = config.user, local_time
        self._users: set[int] = set()
        self._records: list[CuffRecord] = []
        self._clock: tuple[datetime, float] | None = None
        """What the cuff's clock showed, and when."""
        self._unstamped, self._unstamped_s = b"", -math.inf

    def poll(self, now_s: float) -> list[Report]:
        reports = super().poll(now_s)
        if self._records and (now_s - self._heard_s > _QUIET_S or len(self._records) >= MOST_RECORDS):
            reports += self._hand_over(now_s)
        return reports

    def _begin(self, characteristics: frozenset[str]) -> None:
        if profiles.BLOOD_PRESSURE not in characteristics:
            raise SensorError(f"{self._address} lacks the standard blood-pressure profile. Use another cuff.")
        self._clock = None
        for clock in characteristics.intersection(_CLOCKS):
            self._gatt.read(clock)
        self._gatt.subscribe(profiles.BLOOD_PRESSURE)

    def _receive(self, reports: list[Report], now_s: float, characteristic: str, data: bytes) -> None:
        if characteristic in _CLOCKS:
            self._clock = (shown, now_s) if (shown := profiles.parse_date(data)) else self._clock
            return
        record = profiles.parse_cuff_record(data)
        if not record.stamp:
            is_repeat = data == self._unstamped and now_s - self._unstamped_s < REPEAT_S
            self._unstamped, self._unstamped_s = data, now_s
            if is_repeat:
                return
        self._records.append(record)
        self._heard_s = now_s

    def _hand_over(self, now_s: float) -> list[Report]:
        records, self._records = self._records, []
        cuff_now, doubt_s = self._time_on_cuff([record.stamp for record in records if record.stamp], now_s)
        self._users |= {record.user for record in records if record.user is not None}
        if self._user is None and len(self._users) > 1:
            numbers = " and ".join(map(str, sorted(self._users)))
            return [Refusal(f"The cuff has readings of users {numbers}, and none was taken. Set `user`.")]
        reports: list[Report] = []
        for record in sorted(records, key=lambda record: _age_s(record, cuff_now), reverse=True):
            if self._user is not None and record.user != self._user:
                reports.append(
                    Refusal(f"Left out a reading of user {record.user}, because `user` is {self._user}.")
                )
            elif math.isnan(record.systolic_mmhg + record.diastolic_mmhg):
                reports.append(Refusal("The cuff could not measure. Fit it again, and keep still."))
            elif reason := why_impossible(record.systolic_mmhg, record.diastolic_mmhg):
                reports.append(Refusal(f"Refused a reading from the cuff: {reason}."))
            elif record.stamp:
                pressure = _pressure(record, now_s - _age_s(record, cuff_now))
                reports.append(StoredPressure(pressure, record.stamp, now_s, doubt_s))
            else:
                reports.append(_pressure(record, now_s))
        return reports

    def _time_on_cuff(self, stamps: list[datetime], now_s: float) -> tuple[datetime, float]:
        """Its own clock dates its readings even when that is wrong. With by how much a guess may be out."""
        if self._clock:
            return self._clock[0] + timedelta(seconds=now_s - self._clock[1]), 0.0
        now = self._local_time()
        newest = max(stamps, default=now)
        if timedelta(0) <= now - newest <= _BELIEVABLE_AGE:
            return now, 0.0
        # A cuff wakes after a reading. If its newest can't be right, its clock was probably never set.
        return newest, abs(now - newest).total_seconds()


def _age_s(record: CuffRecord, cuff_now: datetime) -> float:
    """A date ahead of the cuff's clock is from before that was put back, as by new batteries."""
    return abs(cuff_now - (record.stamp or cuff_now)).total_seconds()


def _pressure(record: CuffRecord, time_s: float) -> Pressure:
    """A cuff without a mean sends zero, or no number."""
    systolic, diastolic, mean = record[:3]
    pulse_bpm = record.pulse_bpm if 20 <= record.pulse_bpm <= 300 else None
    return Pressure(time_s, systolic, diastolic, mean if diastolic < mean < systolic else None, pulse_bpm)
