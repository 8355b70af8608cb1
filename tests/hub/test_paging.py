import pytest

from pulsegate.common.errors import InputError
from pulsegate.hub.acknowledging import acknowledge
from pulsegate.hub.config import NotifyConfig
from pulsegate.hub.paging.pager import Pager
from pulsegate.hub.paging.targets import send_tests
from tests.support.hub import Phone


@pytest.fixture
def phone(stack):
    return stack.enter_context(Phone())


@pytest.fixture
def backup(stack):
    return stack.enter_context(Phone())


@pytest.fixture
def wait(site, phone, backup):
    """Lets time pass. Other URLs mean a restart."""
    pagers = {}

    def wait(seconds=0, urls=(phone.url,)):
        site.now_s += seconds
        if urls not in pagers:
            if pagers:
                site.restart()
            pagers.clear()
            config = NotifyConfig(urls=list(urls), escalate_urls=[backup.url])
            pagers[urls] = Pager(site.desk, config, "https://hub.example")
        site.watch()
        for target in pagers[urls].targets:
            pagers[urls].deliver(target)
        site.record()

    return wait


def test_a_high_alarm_pages_once_and_escalates_once(site, phone, backup, wait):
    device = site.speaker()
    raised = device.alarm(kind="asystole")
    for seconds in (0, 1, 600, 9000):
        site.now_s += seconds
        site.hear(raised, device.risk(2))
        wait()
    assert phone.titles == [
        "HIGH home-1: No heartbeat for 4 s",
        "NOT ACKNOWLEDGED HIGH home-1: No heartbeat for 4 s",
    ]
    assert backup.titles == phone.titles[1:]
    assert phone.received[0]["message"].endswith("https://hub.example/#/alarms/1")


def test_an_acknowledgement_stops_the_escalation(site, phone, backup, wait):
    device = site.speaker()
    site.hear(device.alarm(id="a"), device.alarm(id="b"), device.alarm(id="c", kind="asystole"))
    wait()
    acknowledge(site.database, 2, "Rang her", "carer", earlier_up_to=2)
    site.hear(device.lora(2, interval_s=3600))
    wait(601)
    assert backup.titles == ["NOT ACKNOWLEDGED HIGH home-1: No heartbeat for 4 s"]
    with pytest.raises(InputError, match="carer has already"):
        acknowledge(site.database, 1, "", "other")


def test_a_failed_notification_is_tried_again_and_follows_a_corrected_url(site, phone, backup, wait):
    site.hear(site.speaker().alarm())
    phone.status = 500
    wait()
    phone.status = 200
    wait(1)
    assert phone.titles == []
    wait(2)
    assert len(phone.titles) == 1

    site.hear(site.speaker("home-2").alarm())
    backup.status = 404
    wait(urls=(backup.url + "/mistyped",))
    wait(3)
    assert phone.titles[1:] == ["HIGH home-2: Ventricular tachycardia or fibrillation"]


def test_what_pages_and_how_it_is_marked(site, phone, wait):
    device = site.speaker()
    site.hear(
        device.alarm(id="old", kind="asystole", ago_s=3 * 3600),
        device.alarm(id="average", kind="af", level=1),
        device.alarm(id="over", kind="no_signal", level=None, ago_s=900),
        device.alarm("cleared", id="over", kind="no_signal", level=None, ago_s=800),
        device.alarm(id="markup", kind="<a href=x>@all\n*"),
        site.speaker("home-2").alarm(kind="no_signal", level=None),
        site.speaker("demo", source="simulated").alarm(),
        site.speaker("tape", source="replay").alarm(),
    )
    wait(2)
    assert [" ".join(title.split()) for title in phone.titles] == [
        "HIGH home-1: a href x all",
        "OLD (3 h ago) HIGH home-1: No heartbeat for 4 s",
        "home-2: No usable signal for too long",
    ]


def test_the_silence_limit_depends_on_the_link(site, phone, wait):
    wired, radio = site.speaker("wired"), site.speaker("radio")
    site.hear(wired.risk(0), radio.lora(0, interval_s=300), site.speaker("demo", source="simulated").risk(0))
    wait(179)
    assert phone.titles == []
    wait(2)
    wait(500)
    assert phone.titles == ["wired: The device has gone silent"]
    site.hear(wired.risk(0))
    wait(70)
    assert phone.titles[1:] == ["radio: The device has gone silent"]
    assert site.history("day", "wired").episodes[0].cleared


def test_a_high_level_pages_once_even_if_its_alarm_message_is_missing(site, phone, wait):
    device = site.speaker()
    missing = device.alarm(kind="asystole")
    for _ in range(3):
        site.hear(device.risk(2, "asystole"))
        wait(10)
    assert phone.titles == ["HIGH home-1: No heartbeat for 4 s"]
    site.hear(missing)
    wait(2)
    assert (len(phone.titles), [each.origin for each in site.history("hour").episodes]) == (1, ["mqtt"])


@pytest.mark.parametrize("ends_in", ["first", "after a restart"])
def test_a_late_high_level_of_an_ended_alarm_is_not_paged_after_the_hubs_clock_is_set_forward(
    site, phone, wait, ends_in
):
    device = site.speaker(clock_error_s=3600)
    device.began_s = device.clock()
    site.hear(device.status(), device.alarm(kind="asystole"))
    wait(1)
    late = device.risk(2, "asystole")
    device.stream = ends_in
    site.hear(device.status(), device.alarm("cleared", kind="asystole"))
    site.now_s += 3600
    device.clock = lambda: site.now_s
    site.hear(device.status(), late)
    wait(10)
    assert phone.titles.count("HIGH home-1: No heartbeat for 4 s") == 1

    device.alarm(kind="asystole", id="lost")
    site.hear(device.risk(2, "asystole"))
    wait(10)
    assert phone.titles.count("HIGH home-1: No heartbeat for 4 s") == 2


@pytest.mark.parametrize(("ago_s", "pages"), [(60, 1), (0, 2)])
def test_an_alarm_from_the_future_waits_for_the_status_that_shows_whether_lora_has_told_it(
    site, phone, wait, ago_s, pages
):
    site.hear(site.speaker().lora(2, alarm=True, reason="asystole"))
    wait()
    wait(60)
    device = site.speaker(clock_error_s=3600)
    device.began_s = device.clock() - 100
    site.hear(device.alarm(kind="asystole", ago_s=ago_s))
    wait(0.1)
    site.hear(device.status())
    wait(2)
    assert phone.titles == ["HIGH home-1: No heartbeat for 4 s"] * pages


def test_a_late_alarm_whose_wait_a_step_of_the_clock_cuts_short_is_not_escalated_at_once(site, phone):
    pager = Pager(site.desk, NotifyConfig(urls=[phone.url]), "https://hub.example")
    site.hear(site.speaker().alarm(ago_s=400))
    site.now_s += 3600
    for _ in range(2):
        pager.deliver(pager.targets[0])
        site.watch()
    assert len(phone.titles) == 1


def test_an_open_alarm_does_not_hide_a_worse_one_whose_message_is_missing(site, phone, wait):
    device = site.speaker()
    site.hear(device.alarm(kind="tachycardia"), device.risk(2, "tachycardia"))
    wait(10)
    missing = device.alarm(kind="asystole", id="a2")
    for _ in range(3):
        site.hear(device.risk(2, "asystole", "tachycardia"))
        wait(10)
    assert phone.titles[1:] == ["HIGH home-1: No heartbeat for 4 s"]
    site.hear(missing)
    wait(2)
    assert len(phone.titles) == 2


def test_a_restart_just_after_an_alarm_gives_no_second_page(site, phone, wait):
    before, after = site.speaker(), site.speaker(stream="second")
    site.hear(before.alarm(kind="asystole"), before.risk(2, "asystole"))
    wait(4)
    site.hear(after.risk(2, "asystole"))
    wait(2)
    site.hear(after.status(open_alarms=["a1"]), after.risk(2, "asystole"))
    wait(10)
    assert phone.titles == ["HIGH home-1: No heartbeat for 4 s"]


def test_lasting_unknown_pages_once(site, phone, wait):
    device = site.speaker()
    for _ in range(8):
        site.hear(device.risk(None, "leads_off"))
        wait(150)
    assert phone.titles == ["home-1: The level has stayed unknown"]


def test_a_storm_becomes_one_message_and_hides_no_high_alarm(site, phone, wait):
    site.hear(*(site.speaker(f"home-{number}").risk(0) for number in range(40)))
    site.now_s += 200
    site.hear(site.speaker("other").alarm(kind="asystole"))
    wait()
    assert phone.titles == ["HIGH other: No heartbeat for 4 s", "40 technical alarms"]


def test_targets_are_checked_without_showing_their_secret(phone):
    assert send_tests(NotifyConfig(urls=[phone.url])) == "[notify] urls number 1"
    with pytest.raises(InputError, match="urls number 2 is no URL") as error:
        send_tests(NotifyConfig(urls=[phone.url, "nonsense://secret"]))
    assert "secret" not in str(error.value)
