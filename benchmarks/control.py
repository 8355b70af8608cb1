"""How fast a running gateway obeys, and what that costs in samples: python -m benchmarks.control

The real daemon and sampler read emulated chips in real time, and talk to a real Mosquitto.
"""

import signal
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from pulsegate.gateway.protocol.commands import ChangeSettings, Command, UpdateModel
from pulsegate.gateway.protocol.signing import public_key_text, sign_command
from pulsegate.models.bundle import SHIPPED_DIR
from tests.support.mosquitto import Mosquitto, Subscriber, wait_until

GATEWAY = Path(__file__).parents[1] / "tests/support/emulated_gateway.py"
TOPIC = "pulsegate/v1/bed-1/command"
KEY = Ed25519PrivateKey.generate()
FORGERIES = 5000


class ControlledGateway:
    def __init__(self, folder: Path, broker_url: str, heard: Subscriber) -> None:
        self._config_file, self._heard = folder / "gateway.toml", heard
        self._config = (
            f'device = "bed-1"\nstate_dir = "state"\n[mqtt]\nurl = "{broker_url}"\n'
            f'[control]\nhub_key = "{public_key_text(KEY)}"\n[sensors.ecg]\ntype = "ad8232"\n[limits]\n'
        )
        self._config_file.write_text(self._config)

    @property
    def status(self) -> dict[str, Any]:
        return msgspec.json.decode(self._heard.received[-1].payload, type=dict[str, Any])

    @contextmanager
    def running(self) -> Iterator[None]:
        self._heard.received.clear()
        with subprocess.Popen(
            [sys.executable, GATEWAY, self._config_file], stderr=subprocess.DEVNULL
        ) as self._daemon:
            try:
                self._heard.wait_for("status", state="online")
                yield
            finally:
                self._daemon.kill()

    def reload(self, _: int) -> None:
        limit_bpm = 50 if self.status["control"]["limits"]["heart_rate_low_bpm"] != 50 else 51
        self._config_file.write_text(f"{self._config}heart_rate_low_bpm = {limit_bpm}")
        self._daemon.send_signal(signal.SIGHUP)
        wait_until(lambda: self.status["control"]["limits"]["heart_rate_low_bpm"] == limit_bpm)

    def change_limit(self, turn: int) -> None:
        self._obey(ChangeSettings(turn + 1, {"heart_rate_high_bpm": 100 + turn}))

    def roll_out(self, turn: int) -> None:
        self._obey(new_ecg_model(f"bench-{turn}"))

    def forge(self, _: int) -> None:
        payload = self._signed(ChangeSettings(1), "forged", Ed25519PrivateKey.generate())
        for _ in range(FORGERIES):
            self._heard.connection.publish(TOPIC, payload, qos=0)
        wait_until(lambda: self.status["control"]["dropped_commands"].get("forged") == FORGERIES)

    def stop_s(self, during_trial: bool) -> float:
        if during_trial:
            self._send(new_ecg_model(uuid.uuid4().hex), "working")
        started_s = time.monotonic()
        self._daemon.terminate()
        if self._daemon.wait():
            sys.exit("the gateway did not stop cleanly")
        return time.monotonic() - started_s

    def _obey(self, command: Command) -> None:
        self._send(command, "done")

    def _send(self, command: Command, awaited: str) -> None:
        id = uuid.uuid4().hex
        self._heard.connection.publish(TOPIC, self._signed(command, id, KEY))
        wait_until(lambda: {"id": id, "outcome": awaited, "detail": ""} in self.status["control"]["results"])

    def _signed(self, command: Command, id: str, key: Ed25519PrivateKey) -> bytes:
        return sign_command(
            key, command, device="bed-1", challenge=self.status["control"]["challenge"], id=id
        )


def new_ecg_model(version: str) -> UpdateModel:
    files = UpdateModel.from_folder(SHIPPED_DIR / "mfo-tcnn").files
    manifest = msgspec.json.decode(files["manifest.json"]) | {"version": version}
    return UpdateModel.from_files(files | {"manifest.json": msgspec.json.encode(manifest)})


def report(name: str, times_s: list[float], missed: object = "") -> None:
    print(f"| {name} | {len(times_s)} | {statistics.median(times_s):.2f} | {max(times_s):.2f} | {missed} |")


def measure(gateway: ControlledGateway, name: str, action: Callable[[int], None], runs: int) -> None:
    missed_before, times_s = gateway.status["dropped_samples"], []
    for turn in range(runs):
        started_s = time.monotonic()
        action(turn)
        times_s.append(time.monotonic() - started_s)
    time.sleep(7)  # The count reaches the status only every 5 s.
    gateway.reload(0)  # Brings a fresh status.
    report(name, times_s, gateway.status["dropped_samples"] - missed_before)


def main() -> None:
    print("| Action | Runs | Median s | Worst s | Samples missed |\n|---|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder), "allow_anonymous true\nmax_queued_messages 0") as broker,
        Subscriber(broker.config, "pulsegate/v1/+/status") as heard,
    ):
        gateway = ControlledGateway(Path(folder), broker.url, heard)
        with gateway.running():
            time.sleep(7)
            gateway.reload(0)
            measure(gateway, "Nothing, for as long as the reloads", lambda _: time.sleep(0.5), 100)
            measure(gateway, "SIGHUP, until `status` shows the new limit", gateway.reload, 100)
            measure(gateway, "Signed settings, until `done`", gateway.change_limit, 20)
            measure(gateway, "The shipped ECG bundle, until `done`", gateway.roll_out, 3)
            print(gateway.status["sensors"], file=sys.stderr)
            measure(gateway, f"{FORGERIES:,} forged commands, until counted", gateway.forge, 1)
        for during_trial in (False, True):
            times_s = []
            for _ in range(5):
                with gateway.running():
                    times_s.append(gateway.stop_s(during_trial))
            report("SIGTERM" + " during a model's trial" * during_trial, times_s)


if __name__ == "__main__":
    main()
