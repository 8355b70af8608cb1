"""The steps of the manual's install and pilot pages, which make the stages that other tests start from."""

import json
import re

import pytest

from tests.pi.pi import CONFIG, working_tree

DOCTOR = f"sudo pulsegate doctor --config {CONFIG}"
NAME = "home-01"


def used_mib(pi):
    return int(pi.run("sync; df --block-size=1M --output=used /").split()[-1])


def measured(pi, what, action):
    before_mib, start_s = used_mib(pi), pi.now_s
    output = action()
    print(f"\n{what}: {pi.now_s - start_s:.0f} s, and {used_mib(pi) - before_mib} MiB of the card")
    return output


def assert_true_rate(pi):
    vitals = pi.wait_for_next("vitals")
    assert vitals["source"] == "live"
    assert vitals["heart_rate_bpm"] == pytest.approx(pi.arduino.true_rate_bpm(), abs=4)


def install_gateway(stages):
    with stages.booted("system", keep_as="gateway") as pi:
        pi.copy_checkout(working_tree())
        command = "sudo pulsegate/deploy/install.sh --ecg serial"
        output = measured(pi, "A first install", lambda: pi.follow("install", command, within_s=1800))
        assert "pulsegate is running" in output.splitlines()[-1]
        assert "/dev/serial/by-id/usb-QEMU" in pi.read(CONFIG)[CONFIG]
        pi.run("command -v gcc", status=1)

        checks = pi.follow("install", "sudo systemctl stop pulsegate", DOCTOR)
        assert re.search(r"^ok +ecg +A usable ECG", checks, re.MULTILINE), checks
        stream = pi.stream()
        pi.follow("install", "sudo systemctl start pulsegate")
        low = pi.wait_until_low(after_stream=stream)
        assert (low["device"], pi.heard("risk", stream=low["stream"])[0]["label"]) == ("bed-1", "unknown")
        assert_true_rate(pi)
        memory = pi.run("free --mebi").splitlines()[1].split()
        print(f"The whole guest uses {memory[2]} MiB of memory while it monitors")


def join_a_hub(stages):
    """The one guest is server and device at once, and reaches itself as hub.example.org."""
    with stages.booted("gateway", keep_as="pilot") as pi:
        pi.copy_checkout(working_tree())
        command = "sudo pulsegate/deploy/install.sh hub --host hub.example.org"
        measured(pi, "Adding the hub", lambda: pi.follow("pilot", command, within_s=1800))
        pi.follow("pilot", "sudo pulsegate-hub user alex --role admin", stdin=b"a long enough password\n")
        notify = b'\n[notify]\nurls = ["json://127.0.0.1:9000"]\nescalate_after_s = 86400\n'
        pi.run("sudo tee --append /etc/pulsegate-hub/hub.toml", stdin=notify)
        pi.follow("pilot", "sudo systemctl restart pulsegate-hub", "sudo pulsegate-hub test-notification")
        assert "test" in json.dumps(pi.pages).lower()

        pi.follow("pilot", f"sudo pulsegate-hub enrol {NAME}")
        pi.run(f"sudo tar -C /var/lib/pulsegate-hub/enrolled -c {NAME} | tar -x")
        since = pi.mark()
        pi.follow(
            "pilot",
            f"sudo rm -r /var/lib/pulsegate-hub/enrolled/{NAME}",
            f"sudo pulsegate/deploy/install.sh gateway --config-from {NAME}",
            f"rm -r {NAME}",
        )
        pi.wait_for("risk", since, device=NAME, label="low")
        pi.run("sudo pulsegate-hub token tests --role carer >token")
        assert pi.hub(f"people/{NAME}")["state"] == "low"


def make_pilot(stages):
    if not stages.has("gateway"):
        install_gateway(stages)
    if not stages.has("gateway", "pilot"):
        join_a_hub(stages)


def upgrade_if_changed(pi):
    """A stage is not made anew for a change to the checkout."""
    if pi.run("cat pulsegate/.tree").strip() != working_tree():
        pi.copy_checkout(working_tree())
        measured(pi, "An upgrade", lambda: pi.follow("install", "sudo pulsegate/deploy/install.sh"))
