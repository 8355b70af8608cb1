import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from pulsegate.common.errors import InputError
from pulsegate.gateway.lora.spool import Spool
from pulsegate.gateway.protocol.lora_frame import StatusFrame, make_report


def add(spool, counter, alarm=False):
    frame = StatusFrame(level=2 if alarm else 0, alarm=alarm, counter=counter % 256)
    spool.add(b"addr", counter, make_report("pi1", frame, datetime.now(UTC)))


def test_a_full_spool_drops_old_routine_reports_and_alarms_go_first(tmp_path):
    with closing(Spool(tmp_path / "bridge.sqlite", max_reports=4)) as spool:
        for counter in range(1, 8):
            add(spool, counter, alarm=counter in (1, 6))
        assert [json.loads(each.payload)["counter"] for each in spool.next_reports(9)] == [1, 6, 5, 7]
        assert (spool.backlog, spool.dropped, spool.counters()) == (4, 3, {b"addr": 7})


@pytest.mark.parametrize("offset", [0, 3 * 4096])
def test_a_damaged_spool_is_set_aside(tmp_path, offset):
    path = tmp_path / "bridge.sqlite"
    with closing(Spool(path)) as spool:
        add(spool, 1)
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xaa" * 4096)
    with closing(Spool(path)) as spool:
        add(spool, 2)
        assert len(spool.next_reports(9)) == 1
    assert (tmp_path / "damaged.sqlite").exists()


def test_a_spool_in_use_or_of_another_format_is_refused(tmp_path):
    path = tmp_path / "bridge.sqlite"
    with closing(Spool(path)), pytest.raises(InputError, match="other bridge"):
        Spool(path)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 9")
    with pytest.raises(InputError, match="format 9"):
        Spool(path)
