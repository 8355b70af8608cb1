"""The page's triage, alarms and admin, in Chromium."""

import time

import msgspec
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from pulsegate.gateway.protocol.commands import CommandResult, ControlStatus
from pulsegate.gateway.protocol.messages import Strip
from pulsegate.gateway.risk.limits import Limits
from pulsegate.hub.accounts import set_user
from tests.support import bundles
from tests.support.hub import PASSWORD, hear
from tests.support.mosquitto import Subscriber, wait_until
from tests.support.speaker import Speaker

MARKUP = "<img src=x onerror=alert(1)>"


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    return page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_carer_sees_an_alarm_arrive_reads_its_ecg_and_acknowledges_it(hub, new_page):
    page = new_page(None)
    set_user(hub.state.database, "night", PASSWORD, "carer", "test")
    device = Speaker("home-2", time.time)
    hear(
        hub,
        Speaker("home-1", time.time).risk(0, ago_s=999),
        device.lora(0),
        Speaker("x" * 64, time.time).lora(None, reason="leads_off"),
    )
    page.goto(hub.url)
    page.get_by_label("Name").fill("night")
    for password in ("wrong", PASSWORD):
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Log in").click()
        if password == "wrong":
            expect(page.get_by_text("Wrong name or password")).to_be_visible()
    expect(page.locator(".people .badge")).to_have_text(["Silent", "Unknown", "Low"])
    expect(page.locator(".who")).to_have_text("night carer")

    spike = [0] * 99 + [1000]
    strip = Strip(
        alarm_id="a1",
        start_offset_s=-9,
        rate_hz=100,
        samples=spike * 10,
        mv_per_unit=0.001,
        beat_times_s=[0.99, 1.99],
        beat_labels=["N", "V"],
    )
    hear(hub, device.risk(2, MARKUP), device.alarm(), device.say(strip))
    expect(page.locator(".people tbody tr").first).to_contain_text(f"Highhome-2{MARKUP}")
    expect(page).to_have_title("(1) High alarm · pulsegate")
    page.locator(".unseen").click()
    expect(page.locator(".beat")).to_have_text(["N", "V"])
    size_mm = page.locator(".trace").evaluate("trace => [trace.getBBox().width, trace.getBBox().height]")
    assert size_mm == pytest.approx([250, 10], abs=0.5)  # 10 s at 25 mm/s, and 1 mV at 10 mm/mV.

    page.get_by_label("Note").fill(MARKUP)
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("blockquote")).to_have_text(MARKUP)
    expect(page).to_have_title("pulsegate")
    assert fits_a_phone(page)
    page.get_by_role("link", name="People").click()
    page.get_by_label("Find a person").fill("xx")
    expect(page.locator(".people .badge")).to_have_text(["Unknown"])
    assert fits_a_phone(page) and page.locator("main img").count() == 0


def test_a_page_that_loses_the_hub_shows_no_low(hub, page):
    hear(hub, Speaker("home-1", time.time).lora(0))
    page.visit("")
    expect(page.locator(".badge.low")).to_be_visible()
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("Nothing on this page is current")
    expect(page.locator(".badge.low")).to_be_hidden()
    page.context.set_offline(False)
    expect(page.locator(".badge.low")).to_be_visible()


def test_a_note_outlasts_another_carer_s_acknowledgement_and_more_can_follow(hub, new_page):
    hear(hub, Speaker("home-1", time.time).alarm())
    first, second = new_page("day", "carer"), new_page("night", "carer")
    for page, note in ((second, "Ambulance called"), (first, "Rang her")):
        page.visit("alarms/1")
        page.get_by_label("Note").fill(note)
    first.get_by_role("button", name="Acknowledge").click()
    second.get_by_role("button", name="Add note").click()
    expect(first.locator("blockquote")).to_have_text(["Rang her", "Ambulance called"])
    hub.client("carer").post("alarms/1/acknowledge", json={"note": "At the same moment"}).raise_for_status()
    expect(first.locator("blockquote").last).to_have_text("At the same moment")
    expect(first.get_by_text("Acknowledged by day")).to_be_visible()


def test_alarms_go_by_their_time_and_not_by_their_arrival(hub, page):
    device = Speaker("home-1", time.time)
    old = [device.alarm(state, id="old", ago_s=3600) for state in ("raised", "cleared")]
    hear(hub, device.alarm(kind="asystole", id="new"))
    hear(hub, *old)
    page.visit("")
    page.get_by_role("link", name="2 high alarms, the last").click()
    expect(page.get_by_role("heading", name="No heartbeat")).to_be_visible()
    expect(page.get_by_label("earlier alarms (1)")).to_be_visible()
    api = hub.client("carer")
    assert api.get("alarms/2").json()["earlier_unacknowledged"] == 0
    api.post("alarms/2/acknowledge", json={"earlier": True}).raise_for_status()
    assert [alarm["kind"] for alarm in api.get("alarms?unacknowledged=true").json()] == ["asystole"]


def test_the_link_that_is_pressed_opens_though_the_list_sorts_itself_meanwhile(hub, page):
    hear(hub, Speaker("home-1", time.time).alarm(ago_s=5))
    page.visit("")
    page.locator(".unseen").hover()
    page.mouse.down()
    hear(hub, Speaker("home-2", time.time).alarm())
    expect(page).to_have_title("(2) High alarm · pulsegate")
    page.wait_for_timeout(300)
    page.mouse.up()
    expect(page.locator(".facts")).to_contain_text("home-1")


def test_high_alarms_come_first_and_many_are_acknowledged_at_once(hub, page):
    devices = [Speaker(f"home-{number}", time.time) for number in range(130)]
    hear(hub, *(device.alarm(ago_s=10) for device in devices[:3]))
    hear(hub, *(device.alarm(kind="no_signal", level=None, id="b") for device in devices))
    page.visit("alarms")
    expect(page.locator("tbody .badge")).to_have_text(["High"] * 3 + ["Technical"] * 97)
    page.get_by_role("link", name="Technical").click()
    expect(page.locator(".badge.high")).to_have_count(0)
    page.get_by_label("Tick all").check()
    page.get_by_label("A note for all").fill("The broker was down")
    page.get_by_role("button", name="Acknowledge 100").click()
    expect(page.get_by_text("Acknowledged 100.")).to_be_visible()
    page.locator(".count").click()
    expect(page.locator("tbody .badge")).to_have_text(["High"] * 3)
    assert len(hub.client("viewer").get("alarms?unacknowledged=true").json()) == 33


def test_the_filters_of_alarms_add_up_before_the_hub_has_answered(page):
    page.visit("alarms")
    expect(page.get_by_text("No alarms.")).to_be_visible()
    page.route("**/api/v1/alarms?*", lambda _: None)
    page.get_by_role("link", name="Technical").click()
    expect(page.get_by_role("link", name="Technical")).to_have_attribute("aria-current", "true")
    page.get_by_role("link", name="Not acknowledged").click()
    assert page.url.endswith("alarms?level=technical&unacknowledged=true")


def test_the_high_tile_counts_a_dead_device_and_filters_keep_the_search_and_a_way_on(hub, page):
    devices = [Speaker(f"home-{number:02}", time.time) for number in range(51)]
    hear(hub, Speaker("gone", time.time).risk(2, ago_s=999), *(each.lora(1, reason="af") for each in devices))
    page.visit("?state=average&offset=50")
    expect(page.locator(".tile.high strong")).to_have_text("1")
    expect(page.locator(".people .name")).to_have_text(["home-50"])
    hear(hub, devices[50].lora(0, counter=2))
    expect(page.locator(".people .name")).to_have_count(50)

    page.get_by_label("Find a person").press_sequentially("me-07")
    page.get_by_role("link", name="home-07").click()
    page.go_back()
    expect(page.get_by_label("Find a person")).to_have_value("me-07")
    expect(page.locator(".people .name")).to_have_text(["home-07"])
    page.locator(".tile.high").click()
    page.get_by_role("link", name="Clear the filters").click()
    expect(page.get_by_label("Find a person")).to_have_value("")
    page.locator(".tile.high").click()
    expect(page.locator(".people .name")).to_have_text(["gone"])


def test_a_new_high_alarm_shows_on_any_screen_and_sounds_unless_that_is_off(hub, page):
    page.add_init_script("window.beeps = 0; OscillatorNode.prototype.stop = () => window.beeps++")
    page.visit("cohort")
    page.get_by_role("heading", name="Cohort").click()
    page.get_by_role("button", name="Sound on").click()
    page.reload()
    hear(hub, Speaker("home-1", time.time).alarm())
    expect(page.get_by_label("High alarms")).to_contain_text("home-1: Ventricular")
    page.get_by_role("heading", name="Cohort").click()
    assert page.evaluate("beeps") == 0
    page.get_by_role("button", name="Sound off").click()
    page.wait_for_function("() => beeps > 0")
    page.get_by_role("button", name="Silence").click()
    expect(page.get_by_role("button", name="Silence")).to_be_hidden()
    hear(hub, Speaker("home-2", time.time).alarm())
    expect(page.get_by_role("button", name="Silence")).to_be_visible()
    hub.client("carer").post("alarms/acknowledge", json={"ids": [1, 2]})
    expect(page.get_by_label("High alarms")).to_be_hidden()


def test_logging_out_clears_the_screen_and_ends_the_session_once_the_hub_is_back(hub, page):
    hear(hub, Speaker("home-1", time.time).alarm())
    page.visit("")
    expect(page.locator(".people")).to_contain_text("home-1")
    cookies = page.context.cookies()
    page.route("**/api/**", lambda route: route.abort())
    page.get_by_role("button", name="Log out").click()
    for _ in range(2):
        expect(page.get_by_text("You are logged out here")).to_be_visible()
        assert "home-1" not in page.content()
        page.reload()
    page.unroute("**/api/**")
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    page.context.add_cookies(cookies)
    assert page.request.get(f"{hub.url}/api/v1/people").status == 401


def test_a_message_goes_when_it_no_longer_holds(hub, page):
    page.visit("people/50%")
    expect(page.get_by_text("There is no page at this address")).to_be_visible()
    page.visit("alarms/1")
    expect(page.get_by_text("There is no alarm 1")).to_be_visible()
    hear(hub, Speaker("home-1", time.time).alarm())
    page.get_by_label("Note").fill("Rang")
    expect(page.get_by_text("There is no alarm 1")).to_be_hidden()
    page.context.set_offline(True)
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.get_by_text("cannot be reached")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("No connection")
    page.context.set_offline(False)
    expect(page.get_by_text("cannot be reached")).to_be_hidden()
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("blockquote")).to_have_text("Rang")


def test_limits_are_checked_at_the_field_and_can_be_changed_while_the_device_is_offline(
    hub, page, broker, stack
):
    link, device = stack.enter_context(Subscriber(broker.config)), Speaker("home-1", time.time)
    control = ControlStatus(challenge="c", limits=msgspec.to_builtins(Limits()), profile={"smoker": None})
    hear(hub, device.status(control=control), device.status("offline"))
    page.visit("people/home-1/device")
    high, send = (
        page.get_by_label("Heart rate high (bpm)"),
        page.get_by_role("button", name="Send to the device"),
    )
    expect(high).to_have_value("120")
    for typed, fault in (("500", "must be a number from 20 to 250"), ("40", "Heart rate low")):
        high.fill(typed)
        send.click()
        expect(page.locator(".field:has([aria-invalid])")).to_contain_text(fault)
    high.fill("130")
    page.get_by_label("Smoker").fill("yes")
    send.click()
    expect(page.locator(".field .tag")).to_have_text(["Waiting"] * 2)

    hear(hub, device.status(control=control))
    order = link.wait_for("command")["order"]
    assert (order["body"]["limits"], order["body"]["profile"]) == (
        {"heart_rate_high_bpm": 130},
        {"smoker": True},
    )
    hear(
        hub,
        device.status(control=replace(control, results=[CommandResult(order["id"], "refused", "disk full")])),
    )
    expect(page.locator("form").get_by_text("Refused: Disk full")).to_be_visible()
    expect(high).to_have_value("120")
    assert fits_a_phone(page)


def test_each_model_shows_its_version_and_how_its_roll_out_ended(hub, page, broker, stack):
    link, device = stack.enter_context(Subscriber(broker.config)), Speaker("home-1", time.time)

    def report(version, **control):
        versions = {"mfo-tcnn": "1", "eho-rbm": version}
        hear(hub, device.status(control=ControlStatus(challenge="c", **control), versions=versions))

    report("1")
    page.visit("admin")
    files = bundles.shipped("eho-rbm", version="next")
    page.get_by_label("All the files").set_input_files(
        [{"name": name, "mimeType": "", "buffer": content} for name, content in files.items()]
    )
    page.get_by_role("button", name="Roll out").click()
    expect(page.get_by_text("Queued for 1 device: the new eho-rbm")).to_be_visible()
    order = link.wait_for("command")["order"]
    assert msgspec.convert(order["body"]["files"], dict[str, bytes]) == files
    done = [CommandResult(order["id"], "done")]
    report("next", results=done)
    expect(page.locator('[data-key="home-1"]')).to_contain_text("nextModel eho-rbm next: Done")
    report("1", results=done, problems=["the models were rolled back: one failed in use"])
    page.get_by_role("link", name="home-1").click()
    expect(page.locator('tr[data-key="eho-rbm"]')).to_contain_text("1Model eho-rbm next: Rolled back")
    page.get_by_role("button", name="Go back to the installed eho-rbm").click()
    assert wait_until(lambda: link.on("command")[1:])[0]["order"]["body"]["name"] == "eho-rbm"


def test_an_admin_revokes_deletes_manages_users_and_reaches_old_audit_entries(hub, page):
    hear(hub, Speaker("home-1", time.time).risk(0))
    page.visit("people/home-1/device")
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("home-1 is revoked")).to_be_visible()
    page.get_by_label("to confirm").fill("home-1")
    page.get_by_label("to confirm").press("Enter")
    expect(page.get_by_text("home-1 is deleted")).to_be_visible()
    expect(page.get_by_text("No device has reported yet")).to_be_visible()

    page.visit("admin/users")
    page.get_by_label("Name", exact=True).fill("Night")
    page.get_by_label("Password").first.fill(PASSWORD)
    page.get_by_role("button", name="Add user").click()
    page.get_by_label("Role of night").select_option("viewer")
    expect(page.get_by_text("night is now viewer")).to_be_visible()
    night = hub.client()
    night.post("session", json={"name": "night", "password": PASSWORD})
    assert night.get("session").json()["role"] == "viewer"
    page.get_by_role("button", name="Remove night").click()
    expect(page.get_by_text("night is removed")).to_be_visible()
    assert night.get("session").status_code == 401

    for _ in range(100):
        hub.login_link()
    page.get_by_role("link", name="Audit log").click()
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_role("cell", name="Delete person")).to_be_visible()
    page.get_by_label("Find a user").fill("revoke")
    expect(page.locator('td[data-label="Did"]')).to_have_text(["Revoke"] * 2)
