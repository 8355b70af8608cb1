"""A gateway and its hub under systemd. Each test starts from a healthy person whom the hub shows as low."""

import base64
import json
import re
from collections import defaultdict

import pytest
import serial

from pulsegate.gateway.lora.packets import DeviceKey
from pulsegate.gateway.protocol.lora_frame import StatusFrame, encode_frame
from pulsegate.gateway.protocol.messages import Level
from pulsegate.simulators.radios.air import Air
from pulsegate.simulators.radios.rylr import EmulatedRylr
from tests.pi import installs
from tests.pi.installs import DOCTOR, NAME, assert_true_rate
from tests.pi.pi import CONFIG
from tests.support.lora import KEY

JOURNALLED = ("risk", "vitals", "alarm", "strip")
FSYNC_CALLS = ("82", "83")


@pytest.fixture(scope="module")
def guest(stages):
    installs.make_pilot(stages)
    with stages.booted("pilot") as pi:
        installs.upgrade_if_changed(pi)
        yield pi


@pytest.fixture
def pi(guest):
    guest.arduino.play(guest.arduino.recordings.sinus)
    guest.arduino.plug_in()
    guest.run("sudo systemctl start mosquitto pulsegate-hub pulsegate")
    guest.wait_until(lambda: guest.hub(f"people/{NAME}")["state"] == "low", within_s=90, every_s=2)
    guest.pages.clear()
    return guest


def type_pressure(pi, reading):
    pi.run(f"sudo pulsegate pressure {reading} --config {CONFIG}")


def pages(pi):
    """Those about this device. The hub also misses the gateway under the name that it had before."""
    return [page["title"].lower() for page in pi.pages if NAME in page["title"]]


def wait_for_page(pi, words, within_s=60):
    pi.wait_until(lambda: any(words in title for title in pages(pi)), within_s)


def assert_nothing_is_lost(pi):
    """Every message since the enrolment has reached the hub, and no identity was given to two."""
    pi.wait_for_next("risk")
    pi.wait_until(lambda: not pi.hub(f"people/{NAME}/device")["missing_messages"], within_s=120, every_s=2)
    device = pi.hub(f"people/{NAME}/device")
    assert (device["lost_messages"], device["status"]["dropped_messages"]) == (0, 0)
    assert device["status"]["problems"] == {}
    versions = defaultdict(set)
    for message in (message for topic in JOURNALLED for message in pi.heard(topic)):
        versions[message["stream"], message["seq"]].add(json.dumps(message))
    assert {len(found) for found in versions.values()} == {1}


def test_an_asystole_on_usb_reaches_the_phone_through_tls_and_the_acl(pi):
    assert re.search(
        rf"on port 8883\.\n.* as {NAME} .*u'{NAME}'", pi.run("sudo cat /var/log/mosquitto/mosquitto.log")
    )
    as_device = f"--url mqtts://{NAME}:$(sudo cat /etc/pulsegate/password)@hub.example.org"
    login = f"sudo mosquitto_pub -V 5 --qos 1 --cafile /etc/pulsegate/ca.crt {as_device}"
    assert "Not authorized" in pi.run(f"{login}/pulsegate/v1/home-02/risk -m 0", status=None)
    assert_true_rate(pi)

    since, stopped_s = pi.mark(), pi.now_s
    pi.arduino.play(pi.arduino.recordings.asystole)
    wait_for_page(pi, "no heartbeat")
    print(f"\nPaged {pi.now_s - stopped_s:.1f} s after the QRS complexes stopped")
    assert pi.now_s - stopped_s < 12
    assert pi.wait_for("alarm", since, state="raised")["kind"] == "asystole"
    pi.wait_for("strip", since)
    assert pi.hub(f"people/{NAME}")["state"] == "high"


def test_a_typed_pressure_pages_and_its_alarm_outlives_a_restart(pi):
    since = pi.mark()
    pi.follow("pilot", f"sudo pulsegate pressure 200/125 --config {CONFIG}")
    alarm = pi.wait_for("alarm", since, kind="pressure_severe", state="raised")
    wait_for_page(pi, "pressure")
    pi.follow("install", "sudo systemctl restart pulsegate")
    pi.wait_until(lambda: any(risk["stream"] != alarm["stream"] for risk in pi.heard("risk", since)), 60)
    pi.sleep(20)
    after = [risk["label"] for risk in pi.heard("risk", since) if risk["stream"] != alarm["stream"]]
    assert set(after) == {"high"} and len(pages(pi)) == 1
    pi.follow("install", f"sudo pulsegate pressure 120/80 --config {CONFIG}")
    pi.wait_for("alarm", since, id=alarm["id"], state="cleared")


def test_a_reload_applies_limits_without_a_gap_and_survives_a_bad_file(pi):
    process, cursor, since = pi.unit("MainPID"), pi.log_cursor(), pi.mark()
    pi.run(f"sudo cp {CONFIG} before.toml")
    try:
        pi.run(f"sudo tee --append {CONFIG}", stdin=b"\n[limits]\nheart_rate_high_bpm = 123\n")
        pi.follow("install", "sudo systemctl reload pulsegate")
        pi.wait_until(lambda: high_limits(pi, since)[-1:] == [123], within_s=30)
        pi.run(f"sudo tee --append {CONFIG}", stdin=b"heart_rate_low = 50\n")
        pi.run("sudo systemctl reload pulsegate")
        pi.wait_until(lambda: "heart_rate_low" in pi.log(cursor), within_s=30, every_s=2)
        pi.wait_for_next("risk")
    finally:
        pi.run(f"sudo cp before.toml {CONFIG}; sudo systemctl reload pulsegate")
    assert pi.unit("MainPID") == process
    assert {risk["label"] for risk in pi.heard("risk", since)} == {"low"}


def high_limits(pi, since):
    return [status["control"]["limits"]["heart_rate_high_bpm"] for status in pi.heard("status", since)]


def test_unplugging_is_paged_and_replugging_mends_it(pi):
    since, cursor = pi.mark(), pi.log_cursor()
    pi.arduino.unplug()
    unplugged_s = pi.now_s
    pi.wait_for("risk", since, within_s=15, label="unknown")
    alarm = pi.wait_for("alarm", since, kind="no_signal", state="raised")
    wait_for_page(pi, "no usable signal")
    print(f"\nPaged {pi.now_s - unplugged_s:.0f} s after the cable was pulled")
    pi.sleep(30)  # Through one more restart by the watchdog.
    assert "Plug it in" in pi.log(cursor) and len(pages(pi)) == 1
    pi.arduino.plug_in()
    pi.wait_for("alarm", since, id=alarm["id"], state="cleared")
    pi.wait_until_low()
    assert not [risk for risk in pi.heard("risk", since, label="low") if risk["reasons"]]


def test_the_watchdog_restarts_a_daemon_that_hangs(pi):
    cursor, stream = pi.log_cursor(), pi.stream()
    pi.run(f"sudo kill -STOP {pi.unit('MainPID')}")
    pi.wait_until(lambda: pi.hub(f"people/{NAME}")["state"] == "unknown", within_s=40, every_s=2)
    pi.wait_until_low(after_stream=stream)
    assert "Watchdog timeout" in pi.log(cursor)
    assert_nothing_is_lost(pi)


@pytest.mark.parametrize("is_plugged_in_at_boot", [True, False])
def test_after_a_reboot_the_sandbox_admits_an_adapter_whose_driver_loads_late(pi, is_plugged_in_at_boot):
    stream = pi.stream()
    if not is_plugged_in_at_boot:
        pi.arduino.unplug()
    boots = pi.boots
    pi.start("sudo reboot")
    pi.wait_for_boot(boots)
    pi.run("sudo systemctl start pulsegate")  # It only waits: the boot has started it.
    assert pi.unit("UnitFileState") == "enabled"
    if not is_plugged_in_at_boot:
        assert "ftdi_sio" not in pi.run("cat /proc/modules")
        pi.arduino.plug_in()
    pi.wait_until_low(after_stream=stream)
    assert pi.unit("NRestarts") == "0"
    assert "sandbox" not in pi.run("sudo journalctl --boot --unit pulsegate")


def test_the_boards_watchdog_reboots_it_when_systemd_itself_hangs(pi):
    boots, stream = pi.boots, pi.stream()
    pi.start("sudo kill -ABRT 1")  # systemd freezes, since it may not exit.
    pi.wait_until(lambda: pi.boots > boots, within_s=70)
    pi.wait_for_boot(boots)
    pi.wait_until_low(after_stream=stream)
    assert_nothing_is_lost(pi)


def test_a_power_cut_in_the_middle_of_a_commit_loses_no_alarm(pi):
    pi.run("sudo systemctl stop mosquitto")
    type_pressure(pi, "210/130")
    pi.sleep(12)
    process = pi.unit("MainPID")
    no_limit = dict.fromkeys(("bps", "bps_rd", "bps_wr", "iops", "iops_rd"), 0)
    pi.qemu("block_set_io_throttle", device="card", **no_limit, iops_wr=1)  # So that a commit takes seconds.

    def is_committing():
        calls = [line.split() for line in pi.read(f"/proc/{process}/task/*/syscall").values()]
        files = [f"/proc/{process}/fd/{int(call[1], 16)}" for call in calls if call[0] in FSYNC_CALLS]
        return any("/journal/" in pi.resolve(file) for file in files)

    pi.wait_until(is_committing, within_s=60)
    pi.cut_power()
    assert not pages(pi)
    pi.boot(plugged_in=True)
    wait_for_page(pi, "pressure", within_s=180)
    assert pi.wait_for_next("risk")["label"] == "high"
    type_pressure(pi, "120/80")
    assert_nothing_is_lost(pi)
    assert "damaged" not in pi.run("sudo find /var/lib/pulsegate")


def doctors_findings(pi, status):
    pi.run("sudo systemctl stop pulsegate")
    output = pi.run(f"{DOCTOR} --json --seconds 15", status)
    return {check["name"]: check for check in map(json.loads, re.findall(r"^\{.*", output, re.MULTILINE))}


def test_doctor_checks_as_the_service_and_so_meets_its_sandbox(pi):
    assert "It is running" in pi.follow("install", DOCTOR)
    checks = doctors_findings(pi, status=0)
    assert (checks["ecg"]["result"], checks["broker"]["result"]) == ("ok", "ok")
    drop_in = "/etc/systemd/system/pulsegate.service.d/narrow.conf"
    try:
        pi.run(f"sudo tee {drop_in}; sudo systemctl daemon-reload", stdin=b"[Service]\nDeviceAllow=\n")
        assert "sandbox keeps it shut" in doctors_findings(pi, status=1)["ecg"]["detail"]
    finally:
        pi.run(f"sudo rm {drop_in}; sudo systemctl daemon-reload")


def test_the_kernels_own_spidev_clocks_out_what_the_adc_driver_sends(pi):
    pi.run(f"sudo cp {CONFIG} before.toml")
    config = b'device = "a"\nstate_dir = "/var/lib/pulsegate"\n[mqtt]\nurl = "mqtt://127.0.0.1"\n'
    tracing = "/sys/kernel/tracing"
    try:
        pi.run(f"sudo tee {CONFIG}", stdin=config + b'[sensors.pulse]\ntype = "analog"\nchannel = 5\n')
        pi.run(f"echo 1 | sudo tee {tracing}/events/spi/spi_{{setup,transfer_stop}}/enable")
        checks = doctors_findings(pi, status=1)
        trace = pi.run(f"sudo tail --lines 3 {tracing}/trace")
    finally:
        pi.run(f"sudo cp before.toml {CONFIG}; echo 0 | sudo tee {tracing}/events/spi/enable")
    assert "len=3 tx=[01-d0-00] rx=[ff-ff-ff]" in trace
    assert "answer" in checks["pulse"]["detail"], checks


def test_the_commands_for_recordings_work_with_the_slimmed_libraries(pi, data_dir):
    for suffix in ("hea", "dat"):
        name = f"standstill_103.{suffix}"
        pi.run(f"cat >{name}", stdin=(data_dir / "hard-signals" / name).read_bytes())
    for source, target in [("standstill_103.hea", "a.edf"), ("a.edf", "b.hea")]:
        pi.run(f"pulsegate export {source} {target}")
    output = pi.run("pulsegate analyze b.hea --json --report report.html --csv tables --annotations notes")
    assert '"asystole"' in output


@pytest.fixture
def radio(pi):
    """A RYLR998 in the Arduino's place on the USB adapter."""
    pi.run("sudo systemctl stop pulsegate")
    print_ecg = pi.on_tick
    with EmulatedRylr(Air()) as modem, serial.Serial(modem.port, 115200, timeout=0) as wire:
        pi.on_tick, pi.on_usb = lambda: pi.usb.send(wire.read(4096)), wire.write
        yield modem
        pi.on_tick, pi.on_usb = print_ecg, lambda data: None


def test_the_bridge_passes_a_radios_alarm_on_from_inside_its_sandbox(pi, radio):
    pi.run("sudo pulsegate-hub enrol home-02 && sudo pulsegate-hub enrol roof --bridge")
    pi.run("sudo tar -C /var/lib/pulsegate-hub/enrolled -c roof | tar -x")
    tables = (
        '[radio]\nradio = "rylr998"\nregion = "EU868"\nport = "/dev/ttyUSB0"\n[devices]\nhome-02 = "a.key"\n'
    )
    config = pi.run("cat roof/bridge.toml").partition("[radio]")[0] + tables
    pi.run(f"cat >roof/bridge.toml; echo {KEY.hex()} >roof/a.key", stdin=config.encode())
    try:
        assert "is running" in pi.run("sudo pulsegate/deploy/install.sh bridge --config-from roof")
        frame = encode_frame(StatusFrame(level=Level.HIGH, reason="asystole", alarm=True))
        uplink, since = DeviceKey("home-02", KEY).seal(frame, 1, confirmed=True), pi.mark()
        radio.hear(base64.b64encode(uplink), radio.tuning)
        pi.wait_for("lora", since, device="home-02", reason="asystole")
        pi.wait_until(lambda: any("HIGH home-02" in page["title"] for page in pi.pages), within_s=30)
        assert any(command.startswith("AT+SEND") for command in radio.commands)
    finally:
        pi.run("sudo pulsegate/deploy/install.sh bridge --uninstall")


def test_a_release_that_does_not_start_is_rolled_back_with_its_alarm_still_open(pi):
    since, release, module = (
        pi.mark(),
        pi.run("readlink /opt/pulsegate/current"),
        "pulsegate/gateway/service.py",
    )
    type_pressure(pi, "200/125")
    alarm, stream = pi.wait_for("alarm", since, kind="pressure_severe", state="raised"), pi.stream()
    pi.run(f"cp {module} before.py; echo 'raise SystemExit(\"this release is broken\")' >{module}")
    try:
        output = pi.follow("install", "sudo pulsegate/deploy/install.sh", status=1)
    finally:
        pi.run(f"cp before.py {module}")
    assert "this release is broken" in output and "the earlier one is running again" in output
    assert pi.run("readlink /opt/pulsegate/current") == release
    pi.run("systemctl is-active pulsegate && systemctl is-active pulsegate-hub")
    assert pi.wait_for_next("risk", after_stream=stream)["label"] == "high"
    type_pressure(pi, "120/80")
    pi.wait_for("alarm", since, id=alarm["id"], state="cleared")


def test_uninstalling_leaves_only_config_and_data(guest):
    """It must stay the last."""
    guest.follow("install", "sudo pulsegate/deploy/install.sh gateway --uninstall")
    assert (guest.unit("LoadState"), guest.unit("ActiveState", "pulsegate-hub")) == ("not-found", "active")
    guest.run("sudo pulsegate/deploy/install.sh hub --uninstall")
    guest.run("pgrep --uid pulsegate,pulsegate-hub", status=1)
    assert not guest.run("find /opt /usr/local/bin /etc/systemd -type f,l -path '*pulsegate*'")
    assert guest.unit("ActiveState", "mosquitto") == "active"
    kept = guest.run("sudo find /var/lib/pulsegate /var/lib/pulsegate-hub /etc/pulsegate")
    assert all(name in kept for name in ("000001.sqlite", "hub.db", CONFIG))
