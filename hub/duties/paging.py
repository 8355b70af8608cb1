"""Notifications. They wait in the database until Apprise has delivered them, so a restart loses none."""

import logging
import re
from collections.abc import Sequence

import apprise
from sqlalchemy import select

from pulsegate.common.errors import InputError
from pulsegate.hub.config import NotifyConfig
from pulsegate.hub.store.database import Database
from pulsegate.hub.store.people import AnyRow, digest
from pulsegate.hub.store.schema import alarms, devices, notifications
from pulsegate.hub.wording import describe, duration, utc

log = logging.getLogger(__name__)

OLD_AFTER_S = 300
FIRST_RETRY_S = 2
LONGEST_RETRY_S = 120
SINGLY_UP_TO = 5
"""More at once, as when the broker fails and all go silent, become one message."""
LISTED_AT_MOST = 30
STEP_ROWS = 5000


class Target:
    """One Apprise URL."""

    def __init__(self, url: str, name: str) -> None:
        # No picture, because a phone would fetch it from elsewhere.
        asset = apprise.AppriseAsset(app_id="pulsegate", app_url="", image_url_mask="", image_url_logo="")
        self.name, self.digest = name, digest(url)
        self._apprise = apprise.Apprise(asset=asset)
        if not self._apprise.add(url):
            raise InputError(f"{name} is no URL that Apprise knows. Write it like ntfys://HOST/TOPIC")

    def send(self, title: str, body: str, *, urgent: bool) -> bool:
        kind = apprise.NotifyType.FAILURE if urgent else apprise.NotifyType.WARNING
        return bool(self._apprise.notify(body, title, kind, body_format=apprise.NotifyFormat.TEXT))


def load_targets(config: NotifyConfig) -> list[Target]:
    names = {
        url: f"[notify] {key} number {number}"
        for key in ("escalate_urls", "urls")
        for number, url in enumerate(getattr(config, key), 1)
    }
    return [Target(url, name) for url, name in names.items()]


def send_tests(config: NotifyConfig) -> str:
    """Returns the names of the targets."""
    targets = load_targets(config)
    if not targets:
        raise InputError('no target is set. Put urls = ["..."] under [notify] in the config')
    if failed := [
        each.name
        for each in targets
        if not each.send("pulsegate test", "Alarms will come this way.", urgent=False)
    ]:
        raise InputError(f"could not deliver to {', '.join(failed)}. Check the URL")
    return ", ".join(each.name for each in targets)


class Pager:
    def __init__(self, database: Database, config: NotifyConfig, page_url: str) -> None:
        self._database, self._config, self._page_url = database, config, page_url
        self._first = {digest(url) for url in config.urls}
        self._all = self._first | {digest(url) for url in config.escalate_urls}

    def plan(self) -> None:
        """Give each alarm whose time has come one notification for each target."""
        if not self._first:
            return  # The alarms keep waiting, so a target that is added later hears of those still unseen.
        now_s = self._database.clock()
        due = (
            select(alarms)
            .where(alarms.c.page_at_s <= now_s)
            .limit(STEP_ROWS)
            .with_for_update(skip_locked=True)
        )
        with self._database.write() as connection:
            for alarm in connection.execute(due).all():
                is_escalation = alarm.pages > 0
                is_over = alarm.level != 2 and alarm.cleared_s is not None
                is_wanted = not is_over and not (is_escalation and alarm.acknowledged_s is not None)
                if is_wanted:
                    row = {"alarm_id": alarm.id, "escalated": is_escalation, "due_s": now_s}
                    targets = self._all if is_escalation else self._first
                    connection.execute(notifications.insert(), [row | {"target": each} for each in targets])
                next_s = now_s + self._config.escalate_after_s if is_wanted and not is_escalation else None
                connection.execute(
                    alarms.update()
                    .where(alarms.c.id == alarm.id)
                    .values(page_at_s=next_s, pages=alarm.pages + 1)
                )

    def reassign(self) -> None:
        """Hand what waits for a URL that has left the config, a mistyped one perhaps, to the present ones."""
        orphaned = notifications.c.due_s.is_not(None) & notifications.c.target.not_in(self._all)
        if self._first:
            with self._database.write() as connection:
                connection.execute(
                    notifications.update().where(orphaned).values(target=digest(self._config.urls[0]))
                )

    def deliver(self, target: Target) -> None:
        """Each target has a thread of its own, so that a dead one delays no other."""
        query = (
            select(alarms, devices.c.name, notifications.c.escalated, notifications.c.failures)
            .add_columns(notifications.c.id.label("notification_id"))
            .select_from(notifications.join(alarms).join(devices))
            .where(notifications.c.target == target.digest, notifications.c.due_s <= self._database.clock())
        )
        with self._database.read() as connection:
            due = connection.execute(query.order_by(alarms.c.raised_s.desc()).limit(STEP_ROWS)).all()
        if seen := [row for row in due if row.acknowledged_by]:
            self._settle(seen, due_s=None)
        for is_high in (True, False):
            rows = [row for row in due if (row.level == 2) == is_high and not row.acknowledged_by]
            for group in [[row] for row in rows] if len(rows) <= SINGLY_UP_TO else [rows]:
                self._send(target, group)

    def _send(self, target: Target, rows: Sequence[AnyRow]) -> None:
        now_s = self._database.clock()
        if len(rows) == 1:
            title, lines = _headline(rows[0], now_s), [_details(rows[0], now_s)]
            lines.append(f"{self._page_url}/#/alarms/{rows[0].id}")
        else:
            title = f"{len(rows)} {'HIGH' if rows[0].level == 2 else 'technical'} alarms"
            lines = [_headline(row, now_s) for row in rows[:LISTED_AT_MOST]]
            lines += [f"and {len(rows) - LISTED_AT_MOST} more"] * (len(rows) > LISTED_AT_MOST) + [
                self._page_url
            ]
        if target.send(title, "\n".join(lines), urgent=rows[0].level == 2):
            self._settle(rows, due_s=None, sent_s=now_s)
        else:
            log.warning("a notification to %s failed, and will be tried again", target.name)
            wait_s = min(FIRST_RETRY_S * 2 ** min(rows[0].failures, 10), LONGEST_RETRY_S)
            self._settle(rows, due_s=now_s + wait_s, failures=notifications.c.failures + 1)

    def _settle(self, rows: Sequence[AnyRow], **values: object) -> None:
        ids = [row.notification_id for row in rows]
        with self._database.write() as connection:
            connection.execute(notifications.update().where(notifications.c.id.in_(ids)).values(values))


def _headline(row: AnyRow, now_s: float) -> str:
    marks = ["NOT ACKNOWLEDGED"] if row.escalated else []
    arrived_s = row.received_s if row.escalated else now_s  # An escalation is late on purpose.
    if arrived_s - row.raised_s > OLD_AFTER_S:
        marks.append(f"OLD ({duration(now_s - row.raised_s)} ago)")
    if row.level == 2:
        marks.append("HIGH")
    # A device chooses the kind, so nothing in it may become markup, a link or a mention.
    return f"{' '.join(marks)} {row.name}: {describe(re.sub(r'[^a-zA-Z0-9_]+', '_', row.kind))}".strip()


def _details(row: AnyRow, now_s: float) -> str:
    began = f"Began {utc(row.onset_s):%d %b %H:%M:%S} UTC, {duration(now_s - row.onset_s)} ago."
    ended = " It has ended." if row.cleared_s is not None else ""
    return began + ended + (" Reported by LoRa." if row.origin == "lora" else "")
