"""The sites of a run, as the coordinator sees them: ask all, and go on without any that fails."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from pulsegate.common.errors import InputError
from pulsegate.models.lab.federated.link import Switchboard
from pulsegate.models.lab.federated.messages import Dismiss, Message, Refusal, Reply, Request
from pulsegate.models.lab.federated.privacy import FEWEST_ALIKE, FEWEST_PEOPLE

FEWEST_SITES = 2
DISMISSAL_TIMEOUT_S = 5.0
REFUSALS = {
    "protocol": "it runs another version of pulsegate",
    "table": "it cannot use its table, for a reason that it shows only there",
    "values": "its values do not fit the agreed columns, for a reason that it shows only there",
    "size": f"it is too small to hide a row: a site needs {FEWEST_PEOPLE} people, "
    f"and {FEWEST_ALIKE} in each of two classes",
}

R = TypeVar("R", bound=Message)
_replies = msgspec.json.Decoder(Reply)


class Sites:
    def __init__(self, switchboard: Switchboard, timeout_s: float, tell: Callable[[str], None]) -> None:
        self._switchboard, self._timeout_s, self._tell = switchboard, timeout_s, tell
        self.present: list[str] = []
        self.left_out: dict[str, str] = {}
        self.warnings: list[str] = []

    def gather(self, wait_s: int) -> None:
        self.present = self._switchboard.gather(wait_s)
        for site in sorted(set(self._switchboard.expected) - set(self.present)):
            self.leave_out(site, f"it did not join within {wait_s} s")
        self.require_enough()

    def ask(
        self, request: Request, kind: type[R], fits: Callable[[R], bool] = lambda _: True
    ) -> dict[str, R]:
        """The replies in the order of the sites' names, so that one seed gives one result."""
        received = self._switchboard.exchange(self.present, msgspec.json.encode(request), self._timeout_s)
        replies: dict[str, R] = {}
        for site in list(self.present):
            try:
                reply = _replies.decode(received[site])
            except KeyError:
                self.leave_out(site, f"it dropped out, or gave no answer within {self._timeout_s:g} s")
                continue
            except msgspec.DecodeError:
                reply = None
            if isinstance(reply, kind) and fits(reply):
                replies[site] = reply
            elif isinstance(reply, Refusal):
                self.leave_out(site, REFUSALS[reply.reason])
            else:
                self.leave_out(site, "its answer made no sense")
        self.require_enough()
        return replies

    def leave_out(self, site: str, problem: str) -> None:
        self.left_out[site] = printable(problem)
        self._tell(f"Going on without {site}: {self.left_out[site]}.")
        self.present = [name for name in self.present if name != site]
        self._dismiss([site], problem)

    def warn(self, warning: str) -> None:
        self.warnings.append(printable(warning))

    def require_enough(self) -> None:
        if len(self.present) < FEWEST_SITES:
            causes = "".join(f" {site}: {problem}." for site, problem in self.left_out.items())
            raise InputError(f"a federation needs {FEWEST_SITES} sites, and has {len(self.present)}.{causes}")

    def dismiss(self, problem: str | None = None) -> None:
        self._dismiss(self.present, problem)

    def _dismiss(self, sites: list[str], problem: str | None) -> None:
        self._switchboard.exchange(sites, msgspec.json.encode(Dismiss(problem)), DISMISSAL_TIMEOUT_S)


def printable(text: str) -> str:
    """Text from another party must not steer a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
