import json
import signal
import time
from contextlib import ExitStack, closing

import pytest
from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.subscribeoptions import SubscribeOptions

from pulsegate.gateway.journal import Journal, JournalConfig
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.mqtt.link import MqttLink
from tests.support.card import card_without_space
from tests.support.drafts import alarm, drafts, risk, routine, strip, vitals
from tests.support.mosquitto import Mosquitto, Subscriber, wait_until
from tests.support.relay import Relay

BASE = "pulsegate/v1/bed-1"


class Clock:
    """Stands still, so that a paced link sends only its first burst."""

    now_s = 0.0

    def __call__(self):
        return self.now_s


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def broker(tmp_path, stack):
    return stack.enter_context(Mosquitto(tmp_path, "allow_anonymous true\nmax_queued_messages 0"))


@pytest.fixture
def heard(broker, stack):
    return stack.enter_context(Subscriber(broker.config))


@pytest.fixture
def journal(tmp_path, stack):
    return stack.enter_context(Journal(tmp_path, "bed-1", "live"))


@pytest.fixture
def connect(journal, stack):
    def connect(url, clock=time.monotonic, journal=journal, **options):
        link = MqttLink(MqttConfig(url=url, **{"messages_per_s": 0, **options}), journal, clock)
        stack.enter_context(closing(link)).connect()
        return link

    return connect


def seqs(heard):
    return [message["seq"] for each in heard.received[:] if "seq" in (message := json.loads(each.payload))]


def retained_risk(broker):
    """Retained messages come before anything published after subscribing."""
    with Subscriber(broker.config) as late:
        late.connection.publish("pulsegate/end", b"{}")
        late.wait_for("end")
        return [message["seq"] for message in late.on("risk")]


def ask_again(heard, stream, first_seq, last_seq):
    command = {"command": "resend", "stream": stream, "first_seq": first_seq, "last_seq": last_seq}
    heard.connection.publish(f"{BASE}/command", json.dumps(command).encode())


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_alarms_and_the_present_risk_overtake_a_backlog(broker, heard, journal, connect, protocol):
    journal.append([*routine(600), *drafts(alarm(), strip(), risk(2), vitals())])
    connect(broker.url, protocol=protocol)
    wait_until(lambda: journal.backlog == 0 and len(seqs(heard)) >= 604)
    assert seqs(heard) == [601, 603, 602, *range(1, 601), 604]
    assert retained_risk(broker) == [603]


def test_a_backlog_is_paced_and_a_live_alarm_is_not(broker, heard, journal, connect):
    clock = Clock()
    journal.append(drafts(*[vitals()] * 1000))
    link = connect(broker.url, clock, messages_per_s=100)
    wait_until(lambda: len(seqs(heard)) >= 30)
    journal.append(drafts(alarm(), risk(2)))
    link.connection.wake()
    heard.wait_for("risk", level=2)
    assert seqs(heard) == [*range(1, 31), 1001, 1002]
    clock.now_s += 0.105
    heard.wait_for("vitals", seq=40)
    assert wait_until(lambda: journal.backlog == 960)


def test_a_journal_from_an_earlier_run_never_replaces_the_retained_risk(tmp_path, broker, heard, connect):
    with Journal(tmp_path / "old", "bed-1", "live") as old:
        old.append(routine(10))
    heard.connection.publish(f"{BASE}/risk", b'{"seq": 999}', retain=True)
    heard.wait_for("risk", seq=999)
    with Journal(tmp_path / "old", "bed-1", "live") as old, closing(connect(broker.url, journal=old)):
        heard.wait_for("vitals", seq=10)
    assert retained_risk(broker) == [999]


def test_a_resend_repeats_the_same_bytes_with_retain_off(broker, heard, journal, connect, stack):
    flags = []
    client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
    client.on_message = lambda _client, _data, message: flags.append((message.payload, message.retain))
    client.on_subscribe = lambda *_: flags.append("subscribed")
    client.connect("127.0.0.1", broker.port)
    client.subscribe(f"{BASE}/risk", options=SubscribeOptions(qos=1, retainAsPublished=True))
    stack.callback(client.disconnect)
    wait_until(lambda: client.loop(0.01) or flags)
    journal.append(drafts(risk(0), risk(1)))
    connect(broker.url)
    wait_until(lambda: journal.backlog == 0)
    ask_again(heard, journal.position[0], 1, 2)
    wait_until(lambda: client.loop(0.01) or len(flags) == 5)
    assert [retain for _, retain in flags[1:]] == [False, True, False, False]
    assert [payload for payload, _ in flags[1:3]] == [payload for payload, _ in flags[3:]]


def test_a_receiver_is_told_what_has_been_dropped(tmp_path, broker, heard, connect):
    with Journal(tmp_path / "small", "bed-1", "live", JournalConfig(max_megabytes=0.1)) as small:
        for _ in range(20):
            small.append(routine(20))
        with closing(connect(broker.url, journal=small)):
            wait_until(lambda: small.backlog == 0)
            ask_again(heard, small.position[0], 1, 10**9)
            ask_again(heard, "forgotten", 3, 4)
            assert heard.wait_for("dropped", first_seq=1)["last_seq"] == small.dropped
            assert heard.wait_for("dropped", stream="forgotten")["last_seq"] == 4


def test_a_denied_topic_is_not_delivered_and_does_not_hold_up_the_others(tmp_path, journal, connect, stack):
    acl = tmp_path / "acl"
    acl.write_text(f"topic read #\ntopic write {BASE}/risk\n")
    broker = stack.enter_context(Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {acl}"))
    heard, clock = stack.enter_context(Subscriber(broker.config)), Clock()
    journal.append(routine(1000))
    link = connect(broker.url, clock)
    wait_until(lambda: len(heard.on("risk")) == 500 and journal.backlog == 500)
    assert link.trouble == f"it refuses {BASE}/vitals (Not authorized)"
    assert not link.is_up()

    acl.write_text("topic readwrite #\n")
    broker.process.send_signal(signal.SIGHUP)

    def is_delivered():
        clock.now_s += 1
        link.connection.wake()
        return journal.backlog == 0

    wait_until(is_delivered)
    wait_until(lambda: len({message["seq"] for message in heard.on("vitals")}) == 500)
    assert wait_until(link.is_up)


def test_a_message_over_the_brokers_limit_stays_and_the_rest_goes(tmp_path, journal, connect, stack):
    broker = stack.enter_context(Mosquitto(tmp_path, "allow_anonymous true\nmax_packet_size 2000"))
    journal.append(drafts(alarm(), strip(), risk(), vitals()))
    link = connect(broker.url)
    wait_until(lambda: journal.backlog == 1)
    assert "strip (Packet too large)" in link.trouble


def test_what_a_dead_link_swallowed_is_sent_again(broker, heard, journal, connect, stack):
    relay, clock = stack.enter_context(Relay(broker.port)), Clock()
    link = connect(relay.url, clock)
    wait_until(link.is_up)
    relay.state = "swallowing"
    journal.append(drafts(alarm(), risk(2)))
    link.connection.wake()
    wait_until(lambda: relay.swallowed_bytes > 600)
    clock.now_s += 11
    assert (link.trouble, link.has_delivered_alarms()) == ("it confirms nothing", False)
    relay.state = "open"
    wait_until(lambda: journal.backlog == 0 and len(seqs(heard)) == 2)
    assert (seqs(heard), retained_risk(broker), link.has_delivered_alarms()) == ([1, 2], [2], True)


def test_a_broker_that_never_confirms_is_left_for_a_new_connection(broker, journal, connect, stack):
    relay, clock = stack.enter_context(Relay(broker.port)), Clock()
    link = connect(relay.url, clock)
    wait_until(link.is_up)
    relay.state = "swallowing"
    journal.append(drafts(*[strip()] * 10))
    wait_until(lambda: relay.swallowed_bytes > 16_000)
    clock.now_s += 61
    assert wait_until(lambda: link.connection.problem) == "it confirms nothing"
    assert relay.swallowed_bytes < 25_000  # More would hold up an alarm on a slow link.


def test_on_a_full_card_alarms_and_resends_still_go_out(broker, heard, journal, connect):
    journal.append(routine(10))
    connect(broker.url)
    old_stream = heard.wait_for("vitals", seq=10)["stream"]
    with card_without_space():
        journal.append(drafts(alarm()))
        sent = heard.wait_for("alarm")
        heard.received.clear()
        ask_again(heard, old_stream, 2, 2)
        heard.wait_for("vitals", seq=2, stream=old_stream)
    assert (sent["seq"], sent["stream"] != old_stream) == (1, True)


def test_both_directions_resume_after_exceptions_and_a_broker_restart(broker, heard, journal, connect):
    link = connect(broker.url)
    wait_until(link.is_up)
    obey, confirm, failures = link.on_command, link.sender.on_confirm, []

    def fail(*_):
        failures.append(1)
        link.on_command, link.sender.on_confirm = obey, confirm
        raise RuntimeError("a bug")

    link.on_command = fail
    ask_again(heard, "any", 1, 1)
    wait_until(lambda: len(failures) == 1)
    link.sender.on_confirm = fail
    journal.append(drafts(vitals()))
    wait_until(lambda: len(failures) == 2 and journal.backlog == 0)

    broker.kill()
    wait_until(lambda: not link.is_up() and not heard.connection.connected.is_set())
    broker.start()
    wait_until(lambda: link.is_up() and heard.connection.connected.is_set())
    heard.received.clear()
    ask_again(heard, journal.position[0], 1, 1)
    assert heard.wait_for("vitals")["seq"] == 1
