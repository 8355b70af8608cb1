import itertools

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from pulsegate.gateway.config import load_config
from pulsegate.gateway.control.config import ControlConfig
from pulsegate.gateway.control.control import Control
from pulsegate.gateway.protocol.signing import public_key_text, sign_command
from pulsegate.gateway.service import monitor_settings
from tests.support.mosquitto import wait_until


class Device:
    """A `Control`, the daemon's loop around it, and the hub that signs for it."""

    def __init__(self, folder):
        self.state_dir, self.config_file = folder / "state", folder / "gateway.toml"
        self.state_dir.mkdir()
        self.configure("")
        self.now_s, self.requests = 0.0, []
        self._key, self._ids = Ed25519PrivateKey.generate(), itertools.count()
        self.start()

    def configure(self, text):
        self.config_file.write_text(f'device = "bed-1"\n{text}')

    def start(self, models_dir=None):
        """Without `control.close()` before it, this is a start after a crash."""
        self.control = Control(
            ControlConfig(hub_key=public_key_text(self._key)),
            "bed-1",
            self.state_dir,
            lambda: monitor_settings(load_config(self.config_file)),
            models_dir,
            clock=lambda: self.now_s,
        )

    def turn(self):
        self.requests += self.control.poll()
        return self.control.status()

    def submit(self, command, id=None):
        id, challenge = id or str(next(self._ids)), self.control.status().challenge
        self.control.submit(sign_command(self._key, command, device="bed-1", challenge=challenge, id=id))
        return id

    def send(self, command, id=None):
        """The command's final result."""
        id = self.submit(command, id)
        return wait_until(
            lambda: [r for r in self.turn().results if r.id == id and r.outcome != "working"], 170
        )[0]

    def reload(self):
        self.control.request_reload()
        return self.turn()


@pytest.fixture
def device(tmp_path):
    device = Device(tmp_path)
    yield device
    device.control.close()
