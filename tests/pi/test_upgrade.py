"""From release 0.1.0, installed by its own installer, to this checkout, and back again."""

from collections import defaultdict

from tests.pi.installs import measured
from tests.pi.pi import CONFIG, working_tree

FIRST_RELEASE = "5f7aa3a"
INSTALL = "sudo pulsegate/deploy/install.sh"
SERIAL_ECG = 'sudo sed -i \'s|type = "ad8232"|type = "serial"\\nport = "/dev/ttyUSB0"|\''


def install_first_release(stages):
    with stages.booted("system", keep_as="0.1.0") as pi:
        pi.copy_checkout(FIRST_RELEASE)
        pi.run("sudo tee --append /etc/pip.conf", stdin=b"[install]\ncompile = no\n")  # Saves minutes.
        # It knows only of sensors on the Pi's pins, so it ends with status 1.
        output = measured(pi, "Installing 0.1.0", lambda: pi.run(INSTALL, status=1, within_s=1800))
        assert pi.unit("LoadState") == "loaded", output
        pi.run("sudo systemctl stop pulsegate")
        pi.run("sudo /opt/pulsegate/current/bin/python -c 'import pulsegate.gateway.service, onnxruntime'")
        pi.run(f"{SERIAL_ECG} {CONFIG}; sudo systemctl restart pulsegate")
        pi.wait_until_low()


def assert_no_gap(pi):
    seqs = defaultdict(set)
    for message in pi.messages():
        if "seq" in message:
            seqs[message["stream"]].add(message["seq"])
    assert all(found == set(range(min(found), max(found) + 1)) for found in seqs.values()), seqs


def test_a_backlog_and_an_open_alarm_survive_the_upgrade_and_the_way_back_is_open(stages):
    if not stages.has("0.1.0"):
        install_first_release(stages)
    with stages.booted("0.1.0") as pi:
        old_stream, old_release = pi.wait_until_low()["stream"], pi.run("readlink /opt/pulsegate/current")
        pi.run("sudo systemctl stop mosquitto")
        pi.run(f"sudo pulsegate pressure 200/125 --config {CONFIG}")
        pi.sleep(12)

        pi.copy_checkout(working_tree())
        assert "pulsegate is running" in measured(pi, "An upgrade", lambda: pi.follow("install", INSTALL))
        assert not pi.heard("alarm", kind="pressure_severe")
        since = pi.mark()
        pi.run("sudo systemctl start mosquitto")
        alarm = pi.wait_for("alarm", since, kind="pressure_severe", state="raised")
        status = pi.wait_for("status", since, within_s=120, state="online", backlog=0)
        assert alarm["stream"] == old_stream != status["stream"] and alarm["id"] in status["open_alarms"]
        pi.sleep(30)
        print(f"{len(pi.heard('vitals', since, stream=old_stream))} vitals of 0.1.0 came after the upgrade")
        assert {risk["label"] for risk in pi.heard("risk", since, stream=status["stream"])} == {"high"}
        assert_no_gap(pi)
        pi.run(f"sudo pulsegate pressure 120/80 --config {CONFIG}")
        pi.wait_for("alarm", since, id=alarm["id"], state="cleared")

        go_back(pi, old_release)


def go_back(pi, old_release):
    pi.copy_checkout(FIRST_RELEASE)
    pi.follow(
        "install",
        "sudo systemctl stop pulsegate",
        f"sudo pulsegate flush --config {CONFIG}",
        "sudo mv /var/lib/pulsegate/journal /var/lib/pulsegate/newer-journal",
        INSTALL,
    )
    assert pi.run("readlink /opt/pulsegate/current") == old_release
    pi.wait_until_low()
    assert_no_gap(pi)
