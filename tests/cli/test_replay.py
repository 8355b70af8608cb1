import re
import shlex
import signal
from datetime import UTC, datetime
from itertools import pairwise

import jsonschema
import numpy as np
import pytest

from pulsegate.gateway.journal import Journal
from pulsegate.gateway.protocol.schema import schemas
from pulsegate.simulators.patient import VirtualPatient
from tests.support.command import finished, started
from tests.support.drafts import START, routine
from tests.support.mosquitto import Mosquitto, Subscriber, wait_until

JOURNALLED = ("risk", "vitals", "alarm", "strip")


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Two minutes that turn to asystole."""
    path = tmp_path_factory.mktemp("recording") / "ecg.csv"
    ecg_mv = VirtualPatient("asystole", seed=1).take(120, 250).ecg_mv
    np.savetxt(path, np.c_[np.arange(len(ecg_mv)) / 250, ecg_mv], "%.4f", ",", header="time,ecg", comments="")
    return path


@pytest.fixture
def broker(tmp_path):
    """Not started."""
    broker = Mosquitto(tmp_path)
    yield broker
    broker.kill()


def replay(file, broker, *more):
    return ["replay", file, "--broker", broker.url, "--device", "bed-1", "--speed", "max", *more]


def whole_stream(heard):
    """Every journalled message in order, once the sender has said goodbye."""
    status = heard.wait_for("status", state="offline", backlog=0)
    messages = {message["seq"]: message for leaf in JOURNALLED for message in heard.on(leaf)}
    (stream,) = {message["stream"] for message in messages.values()}
    last_seqs = status["earlier_streams"] | {status["stream"]: status["last_seq"]}
    assert sorted(messages) == list(range(1, last_seqs[stream] + 1))
    return [messages[seq] for seq in sorted(messages)]


@pytest.mark.parametrize(("record", "label"), [("103", "low"), ("210", "average")])
def test_real_ecg_reaches_a_subscriber_with_the_right_level(tmp_path, data_dir, broker, record, label):
    with Subscriber(broker.start().config) as heard:
        assert finished(tmp_path, *replay(data_dir / f"mitdb/{record}.hea", broker))[0] == 0
        risks = [message for message in whole_stream(heard) if "label" in message]
    assert np.mean([risk["label"] == label for risk in risks]) >= 0.8
    assert {tuple(model["name"] for model in risk["models"]) for risk in risks} == {("mfo-tcnn", "eho-rbm")}
    assert np.mean([all(model["output"] for model in risk["models"]) for risk in risks]) > 0.9
    times = [datetime.fromisoformat(risk["time"]) for risk in risks]
    assert all(0 <= (later - earlier).total_seconds() <= 10.001 for earlier, later in pairwise(times))
    assert 1790 < (times[-1] - times[0]).total_seconds() < 1806
    assert times[-1] <= datetime.now(UTC)
    assert not list((tmp_path / "default-state").rglob("*.sqlite"))


def test_every_message_fits_its_schema_and_counts_from_the_start(tmp_path, recording, broker):
    with Subscriber(broker.start().config) as heard:
        assert finished(tmp_path, *replay(recording, broker, "--start", "2026-03-01 09:00+01:00"))[0] == 0
        messages = whole_stream(heard)
    for leaf in (*JOURNALLED, "status"):
        validator = jsonschema.Draft202012Validator(schemas()[leaf])
        assert heard.on(leaf)
        assert not [error for message in heard.on(leaf) for error in validator.iter_errors(message)]
    offsets_s = [(datetime.fromisoformat(message["time"]) - START).total_seconds() for message in messages]
    assert 0 <= min(offsets_s) < 3 and 110 <= max(offsets_s) <= 120
    assert {(message["source"], message["device"]) for message in messages} == {("replay", "bed-1")}
    assert "mfo-tcnn" in heard.on("status")[-1]["versions"]


def test_it_waits_for_a_broker_that_comes_late(tmp_path, recording, broker):
    with started(tmp_path, *replay(recording, broker)) as process:
        wait_until(lambda: "No connection" in process.output())
        process.send_signal(signal.SIGSTOP)  # Until there is a subscriber.
        with Subscriber(broker.start().config) as heard:
            process.send_signal(signal.SIGCONT)
            assert process.wait(120) == 0
            assert len(whole_stream(heard)) > 24


def test_without_a_state_folder_an_interrupted_replay_says_how_to_send_the_rest(tmp_path, recording, broker):
    with started(tmp_path, *replay(recording, broker)) as process:
        wait_until(lambda: "No connection" in process.output())
        process.terminate()
        assert process.wait(60) == 1
    count, command = re.search(r"(\d+) messages wait .* with: pulsegate (.*)", process.output()).groups()
    with Subscriber(broker.start().config) as heard:
        assert finished(tmp_path, *shlex.split(command))[0] == 0
        assert len(whole_stream(heard)) == int(count) > 0


def test_flush_finds_what_an_interrupted_replay_left(tmp_path, recording, broker):
    with started(tmp_path, *replay(recording, broker)) as process:
        logs = tmp_path / "default-state"
        wait_until(lambda: sum(b'"asystole"' in log.read_bytes() for log in logs.rglob("0*.sqlite-wal")))
        process.send_signal(signal.SIGINT)
        process.wait(60)
    with Subscriber(broker.start().config) as heard:
        assert finished(tmp_path, "flush", "--broker", broker.url)[0] == 0
        assert "asystole" in {message.get("kind") for message in whole_stream(heard)}
    assert not list(logs.rglob("*.sqlite"))


def test_flush_gives_up_with_nothing_lost_and_later_delivers_each_message_with_its_own_time(tmp_path, broker):
    with Journal(tmp_path, "bed-1", "live") as journal:
        journal.append(written := routine(500))
    flush = ["flush", "--state", tmp_path, "--broker", broker.url]
    status, output = finished(tmp_path, *flush, "--timeout", "0.3")
    assert status == 1 and "500 messages wait" in output
    with Subscriber(broker.start().config) as heard:
        assert finished(tmp_path, *flush) == (0, f"Delivered 500 messages to 127.0.0.1:{broker.port}\n")
        times = [datetime.fromisoformat(message["time"]) for message in whole_stream(heard)]
    assert times == [draft.time for draft in written]
    assert finished(tmp_path, *flush)[1].startswith("Delivered 0 ")


def test_a_broker_that_denies_the_topics_is_an_error_and_nothing_is_lost(tmp_path):
    with Journal(tmp_path, "bed-1", "live") as journal:
        journal.append(routine(50))
    (tmp_path / "acl").write_text("topic read #\n")
    with Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {tmp_path / 'acl'}") as broker:
        status, output = finished(tmp_path, "flush", "--state", tmp_path, "--broker", broker.url)
    assert status == 2 and "Not authorized" in output and "50 messages wait" in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("replay absent.hea --broker mqtt://127.0.0.1:1 --device a", "absent.hea"),
        ("replay junk.hea --broker mqtt://127.0.0.1:1 --device a", "junk.hea"),
        ("replay ECG --broker 127.0.0.1:1 --device a", "mqtt://"),
        ("replay ECG --broker mqtt://127.0.0.1:1 --device a/b", "device name"),
        ("replay ECG --broker mqtt://127.0.0.1:1", "--device"),
        ("replay ECG --device a", "--broker"),
        ("replay ECG --broker mqtt://127.0.0.1:1 --device a --speed 0", "--speed"),
        ("replay ECG --broker mqtt://127.0.0.1:1 --device a --start noon", "--start"),
        ("replay ECG --broker mqtt://127.0.0.1:1 --device a --state junk.hea", "state folder"),
        ("flush --state absent --broker mqtt://127.0.0.1:1", "no journal in absent"),
        ("run --config absent.toml", "absent.toml"),
        ("run --config typo.toml", "Did you mean 'url'"),
        ("run --config bare.toml", "no way to pass on an alarm"),
        ("demo --scenario fib", "asystole"),
        ("demo --recording absent.csv", "absent.csv"),
        ("demo --seconds -1", "--seconds"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(tmp_path, recording, arguments, cause):
    (tmp_path / "junk.hea").write_bytes(bytes(range(256)))
    (tmp_path / "typo.toml").write_text('device = "a"\n[mqtt]\nuri = "mqtt://127.0.0.1:1"')
    (tmp_path / "bare.toml").write_text('device = "a"')
    words = [recording if word == "ECG" else word for word in arguments.split()]
    status, output = finished(tmp_path, *words, cwd=tmp_path)
    assert (status, len(output.splitlines())) == (2, 1), output
    assert cause in output
