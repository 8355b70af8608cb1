"""Records, and leaves a report of the time since the last one: each morning, and at the end."""

import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from pulsegate.gateway.daemon import Daemon
from pulsegate.gateway.monitor import Event
from pulsegate.gateway.part import Part
from pulsegate.gateway.protocol.status import Status
from pulsegate.gateway.recorder import Recorder, RecordingConfig
from pulsegate.recordings.raw_format import SUFFIX
from pulsegate.sensors.chunks import Chunk

MORNING_HOUR = 7


class ReportingRecorder(Part):
    """Each report has files of its own. It is made in another process, so that monitoring goes on."""

    def __init__(
        self, state_dir: Path, say: Callable[[str], object], local_time: Callable[[], datetime] = datetime.now
    ) -> None:
        self._state_dir, self._say, self._local_time = state_dir, say, local_time
        self._recorder = Recorder(RecordingConfig(), state_dir)
        self._covered = self._recordings()
        self._due = _next_morning(local_time())
        self._reporting: threading.Thread | None = None

    def start(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._recorder.start(daemon)

    def on_events(self, events: Sequence[Event]) -> None:
        self._recorder.on_events(events)

    def on_chunk(self, chunk: Chunk) -> None:
        self._recorder.on_chunk(chunk)
        if (now := self._local_time()) >= self._due:
            self._recorder.close()  # One write, once a day. The sampler's pipe holds what comes meanwhile.
            self._recorder = Recorder(RecordingConfig(), self._state_dir)
            self._recorder.start(self._daemon)
            self._due = _next_morning(now)
            self._reporting = threading.Thread(
                target=self._write_report, args=[self._take_new_files(), now], name="report"
            )
            self._reporting.start()

    def report(self, status: Status) -> Status:
        return self._recorder.report(status)

    def close(self) -> None:
        self._recorder.close()

    def write_last_report(self) -> None:
        """Call it after `close`."""
        if self._reporting:
            self._reporting.join()
        self._write_report(self._take_new_files(), self._local_time())

    def _recordings(self) -> set[Path]:
        return set((self._state_dir / "recordings").glob(f"*{SUFFIX}"))

    def _take_new_files(self) -> list[Path]:
        new = self._recordings() - self._covered
        self._covered |= new
        return sorted(new)

    def _write_report(self, files: list[Path], end: datetime) -> None:
        if not files:
            return
        page = self._state_dir / "reports" / f"{end:%Y-%m-%d-%H%M%S}.html"
        command = [sys.executable, "-P", "-m", "pulsegate.cli", "analyze", "--report", str(page)]
        command += ["--join"] if len(files) > 1 else []
        command += map(str, files)
        # In a session of its own, a Ctrl-C that ends the monitoring lets it finish.
        done = subprocess.run(command, capture_output=True, text=True, start_new_session=True, check=False)
        if done.returncode:
            self._say(f"No report: {done.stderr.strip().removeprefix('pulsegate: ')}")
        else:
            self._say(f"{done.stdout.strip()}\nThe report is in {page}")


def _next_morning(now: datetime) -> datetime:
    morning = now.replace(hour=MORNING_HOUR, minute=0, second=0, microsecond=0)
    return morning if morning > now else morning + timedelta(days=1)
