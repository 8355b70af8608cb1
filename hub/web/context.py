"""What a request can reach, and who is asking."""

import hmac
import threading
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Protocol

from fastapi import Depends, HTTPException, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from pulsegate.hub.accounts import ROLES, Identity, Logins, Role, identify
from pulsegate.hub.ingest.live import LiveFeeds
from pulsegate.hub.paging.pager import Pager
from pulsegate.hub.state import HubState
from pulsegate.hub.store.database import Database
from pulsegate.hub.store.people import AnyRow, audit, digest, find_person

VIEW_LOGGED_EVERY_S = 3600
PLAIN_TEXT = r"^[^\x00]*$"


class Running(Protocol):
    """The parts of the hub that are no matter of the database."""

    live: LiveFeeds
    pager: Pager

    @property
    def backlog(self) -> int: ...

    def publish(self, topic: str, payload: bytes, retain: bool) -> bool: ...

    def problems(self) -> list[str]: ...

    def warning(self) -> str | None: ...


@dataclass
class Context:
    state: HubState
    running: Running
    stopping: threading.Event
    _views_s: dict[tuple[str, str, str], float] = field(default_factory=dict)

    @property
    def database(self) -> Database:
        return self.state.database

    @property
    def cookie_name(self) -> str:
        """Browsers share cookies between ports, so two hubs on one host need two names."""
        return f"pulsegate_{self.state.id}"

    @cached_property
    def logins(self) -> Logins:
        return Logins(self.database)

    def audit_view(self, identity: Identity, person: AnyRow, action: str = "view") -> None:
        """An open page asks again every few seconds, so each look is logged once an hour."""
        key, now_s = (identity.name, person.pseudonym, action), self.database.clock()
        if abs(now_s - self._views_s.get(key, 0)) > VIEW_LOGGED_EVERY_S:
            with self.database.write() as connection:
                audit(self.database, connection, identity.name, action, person)
            self._views_s[key] = now_s


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Hub = Annotated[Context, Depends(_context)]


def csrf_token(session_token: str) -> str:
    return digest(f"csrf {session_token}")


def _identity(
    hub: Hub,
    request: Request,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> Identity:
    session_token = request.cookies.get(hub.cookie_name, "")
    if bearer:
        identity = identify(hub.database, "api", bearer.credentials)
    else:
        identity = identify(hub.database, "session", session_token)
    if identity is None:
        raise HTTPException(401, "Log in, or send an API token", {"WWW-Authenticate": "Bearer"})
    quoted = request.headers.get("X-CSRF-Token", "").encode()
    if (
        not bearer
        and request.method != "GET"
        and not hmac.compare_digest(quoted, csrf_token(session_token).encode())
    ):
        raise HTTPException(403, "The request lacks this session's X-CSRF-Token. Reload the page")
    return identity


def _at_least(role: Role) -> object:
    async def check(identity: Annotated[Identity, Depends(_identity)]) -> Identity:
        if ROLES.index(identity.role) < ROLES.index(role):
            raise HTTPException(403, f"This needs the role {role}")
        return identity

    return Depends(check)


Viewer = Annotated[Identity, _at_least("viewer")]
Carer = Annotated[Identity, _at_least("carer")]
Admin = Annotated[Identity, _at_least("admin")]
Name = Annotated[str, Path(max_length=64, pattern=PLAIN_TEXT, description="The device's name.")]


def _viewed_person(hub: Hub, identity: Viewer, name: Name) -> AnyRow:
    with hub.database.read() as connection:
        person = find_person(connection, name)
    hub.audit_view(identity, person)
    return person


ViewedPerson = Annotated[AnyRow, Depends(_viewed_person)]
