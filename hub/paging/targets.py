"""Where notifications go."""

import apprise

from pulsegate.common.errors import InputError
from pulsegate.hub.config import NotifyConfig
from pulsegate.hub.store.people import digest

MAX_BODY_CHARACTERS = 3500


class Target:
    """One Apprise URL."""

    def __init__(self, url: str, name: str) -> None:
        # No picture, because a phone would fetch it from elsewhere.
        asset = apprise.AppriseAsset(app_id="pulsegate", app_url="", image_url_mask="", image_url_logo="")
        self.name, self.digest = name, digest(url)
        self._apprise = apprise.Apprise(asset=asset)
        if not self._apprise.add(url):
            raise InputError(f"{name} is no URL that Apprise knows. Write it like ntfys://HOST/TOPIC")
        self.room: int = min(MAX_BODY_CHARACTERS, *(service.body_maxlen for service in self._apprise))
        """Characters. A service cuts off the rest of a longer message."""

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
