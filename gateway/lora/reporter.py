"""Works the radio: keeps it open and joined, and carries out the planner's jobs within the budget."""

import logging
import math
from collections import Counter

from pulsegate.gateway.lora.agenda import Agenda
from pulsegate.gateway.lora.budget import Budget
from pulsegate.gateway.lora.config import LoraConfig
from pulsegate.gateway.lora.planner import Job, Mqtt, Planner
from pulsegate.gateway.lora.radios.base import PROBE_INTERVAL_S, NotSent, Outcome, RadioError, Uplink
from pulsegate.gateway.lora.state import StateFile
from pulsegate.gateway.protocol.lora_frame import encode_frame
from pulsegate.gateway.protocol.messages import Origin

log = logging.getLogger(__name__)

MAX_PAUSE_S = 300
"""A garbled reply must not silence the radio for longer. Asking again costs no airtime."""
MAX_REOPEN_WAIT_S = 15
QUICK_RETRIES = 2
RECEIPT_DUE_AFTER_REPEATS = 4
NO_RECEIPT = "no hub confirms a high alarm: is it running, and may it send downlinks?"


class Reporter:
    """Call `step` from one thread, and `agenda.observe` from any."""

    def __init__(
        self,
        config: LoraConfig,
        uplink: Uplink,
        file: StateFile,
        source: Origin,
        mqtt: Mqtt,
        counts: Counter[str],
    ) -> None:
        self.problem: str | None = None
        self.agenda = Agenda(file, source, counts)
        self._budget = Budget(config.limits, file)
        self._planner = Planner(config, self.agenda, self._budget, file, mqtt)
        self._airtime_s = config.report_airtime_s
        self._uplink = uplink
        self._file = file
        self._counts = counts
        self._is_open = False
        self._paused_until_s = self._probe_at_s = -math.inf
        self._setbacks = 0

    @property
    def interval_s(self) -> float:
        return self._planner.interval_s

    def step(self) -> bool:
        """Transmit at most one packet. Returns whether there may be more to do at once."""
        self._file.checkpoint()
        self._take_receipts()
        # Planning goes on while the radio is away, so that alarms which MQTT delivered are struck off.
        job = self._planner.next_job(self._uplink.joined)
        if self._file.now_s() < self._paused_until_s:
            return False
        try:
            if not self._is_open:
                self._uplink.open()
                self._is_open, self.problem = True, None
            elif job:
                self._run(job)
            elif self._file.now_s() >= self._probe_at_s:
                self._uplink.probe()
                self._probe_at_s, self._setbacks = self._file.now_s() + PROBE_INTERVAL_S, 0
            else:
                return False
        except RadioError as error:
            self.recover(str(error))
        return True

    def recover(self, problem: str) -> None:
        """Start again with the radio."""
        self._counts["radio_errors"] += 1
        self._complain(problem)
        self._uplink.close()
        self._is_open = False
        self._pause(0)

    def close(self) -> None:
        self._uplink.close()
        self._file.save()

    def _take_receipts(self) -> None:
        for receipt in self._uplink.take_downlinks():
            if self.agenda.take_receipt(receipt):
                self._counts["receipts"] += 1
                self.problem = None if self.problem == NO_RECEIPT else self.problem

    def _run(self, job: Job) -> None:
        self._budget.spend(job.pot, self._airtime_s)
        try:
            if self._uplink.joined:
                self._send(job)
            else:
                self._join(job)
        except NotSent as refusal:
            self._budget.refund()
            self._counts[refusal.why] += 1
            self._pause(min(refusal.retry_after_s, MAX_PAUSE_S))
        except RadioError:
            self._set_back(job)
            raise

    def _join(self, job: Job) -> None:
        if self._uplink.join() is Outcome.DONE:
            self._counts["joined"] += 1
            self._planner.link_works()
            self.problem = None
        else:
            self._planner.failed(job)
            self._complain("no network answers the join request: check the coverage, EUIs, key and region")

    def _send(self, job: Job) -> None:
        frame = encode_frame(self._planner.frame_for(job))
        outcome = self._uplink.send(frame, confirmed=job.confirmed)
        if outcome is Outcome.TRY_AGAIN:
            self._set_back(job)
            self._pause(0)
            return
        self._setbacks = 0
        self._counts["sent"] += 1
        self._planner.aired(job, arrived=outcome is Outcome.DONE)
        if outcome is Outcome.UNANSWERED:
            self._counts["unanswered"] += 1
            self._complain("no acknowledgement came: check the receiver, its range, the key and device name")
        elif job.confirmed:
            self.problem = None
        elif job.alarm and job.alarm.repeats > RECEIPT_DUE_AFTER_REPEATS:
            self._complain(NO_RECEIPT)

    def _set_back(self, job: Job) -> None:
        """One hitch is tried again at once. Hitches that go on must not drain the budget."""
        if self._setbacks >= QUICK_RETRIES:
            self._planner.failed(job)

    def _pause(self, least_s: float) -> None:
        growing_s = min(2 ** min(self._setbacks, 10) - 1, MAX_REOPEN_WAIT_S)
        self._paused_until_s = self._file.now_s() + max(least_s, growing_s)
        self._setbacks += 1

    def _complain(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("LoRa: %s", problem)
        self.problem = problem
