"""The hub's config file. Every key may be left out."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, field
from msgspec.structs import replace

from pulsegate.common.errors import InputError
from pulsegate.common.settings import Settings
from pulsegate.common.toml import read_toml
from pulsegate.gateway.protocol.broker import Address, BrokerConfig, parse_url


class NotifyConfig(Settings, frozen=True, kw_only=True):
    urls: list[str] = field(default_factory=list)
    """Apprise URLs, such as ntfys://HOST/TOPIC."""
    escalate_urls: list[str] = field(default_factory=list)
    """Told as well when nobody acknowledges."""
    escalate_after_s: Annotated[float, Meta(ge=1, le=86_400)] = 600

    def __post_init__(self) -> None:
        if self.escalate_urls and not self.urls:
            raise ValueError("escalate_urls needs urls, which are told first")


class EnrolConfig(Settings, frozen=True, kw_only=True):
    broker_url: str | None = None
    """The broker as the devices reach it; by default, as the hub does."""
    ca_file: Path | None = None

    def __post_init__(self) -> None:
        if self.broker_url:
            parse_url(self.broker_url)


class HubConfig(Settings, frozen=True, kw_only=True):
    version: Literal[1] = 1
    listen: str = "127.0.0.1:8080"
    public_url: str | None = None
    """The page as browsers reach it, for links."""
    cert_file: Path | None = None
    key_file: Path | None = None
    allow_plaintext: bool = False
    database: str | None = None
    retention_days: Annotated[float, Meta(ge=1, le=36_500)] | None = None
    silent_after_s: Annotated[float, Meta(ge=1, le=86_400)] = 180
    """On MQTT. A LoRa report brings its own limit."""
    unknown_after_s: Annotated[float, Meta(ge=1, le=7 * 86_400)] = 900
    mqtt: BrokerConfig = field(default_factory=lambda: BrokerConfig(url="mqtt://127.0.0.1:1883"))
    lorawan: list[BrokerConfig] = field(default_factory=list)
    """The brokers of LoRaWAN network servers."""
    notify: NotifyConfig = field(default_factory=NotifyConfig)
    enrol: EnrolConfig = field(default_factory=EnrolConfig)

    def __post_init__(self) -> None:
        if self.public_url and not self.public_url.startswith(("http://", "https://")):
            raise ValueError("public_url must start with https:// or http://")
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("cert_file and key_file go together")
        if not (self.address.is_loopback or self.uses_https or self.allow_plaintext):
            raise ValueError(
                f"listening on {self.listen} would send passwords and health data unencrypted. Set cert_file "
                "and key_file, or an https:// public_url behind a proxy, or allow_plaintext = true"
            )

    @property
    def address(self) -> Address:
        try:
            parts = urlsplit(f"//{self.listen}")
            if parts.hostname and parts.port is not None:
                return Address(parts.hostname, parts.port, bool(self.cert_file), None)
        except ValueError:
            pass
        raise ValueError(f"listen is {self.listen!r}. Write it like 127.0.0.1:8080")

    @property
    def uses_https(self) -> bool:
        return bool(self.cert_file) or (self.public_url or "").startswith("https://")

    @property
    def page_url(self) -> str:
        return (self.public_url or f"{'https' if self.cert_file else 'http'}://{self.address}").rstrip("/")


def load_config(path: Path | None, broker: str | None, listen: str | None, database: str | None) -> HubConfig:
    """The file, if any, with the command line's options laid over it."""
    config = read_toml(path, HubConfig) if path else HubConfig()
    try:
        mqtt = replace(config.mqtt, url=broker or config.mqtt.url)
        return replace(
            config, mqtt=mqtt, listen=listen or config.listen, database=database or config.database
        )
    except ValueError as error:
        raise InputError(str(error)) from error
