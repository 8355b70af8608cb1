"""Logging in and out."""

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

from pulsegate.hub import accounts
from pulsegate.hub.web.context import PLAIN_TEXT, Context, Hub, Viewer, csrf_token

router = APIRouter(tags=["session"])


class Credentials(BaseModel):
    name: str = Field(max_length=100, pattern=PLAIN_TEXT)
    password: str = Field(max_length=1000)


class Session(BaseModel):
    name: str
    role: accounts.Role
    csrf_token: str = Field(description="With a cookie, send it as X-CSRF-Token on all but GET.")


@router.post("/api/v1/session", status_code=204)
def log_in(hub: Hub, credentials: Credentials, request: Request, response: Response) -> None:
    """Sets the session's cookie. Only a JSON body is taken, which another site's form cannot send."""
    try:
        token = hub.logins.log_in(
            credentials.name, credentials.password, request.client.host if request.client else ""
        )
    except accounts.TooManyAttemptsError as error:
        wait = {"Retry-After": str(accounts.LOGIN_WINDOW_S)}
        raise HTTPException(429, "Too many failed attempts. Try again in 15 minutes", wait) from error
    if token is None:
        raise HTTPException(401, "Wrong name or password")
    _set_cookie(hub, response, token)


@router.get("/api/v1/session")
def read_session(hub: Hub, identity: Viewer, request: Request) -> Session:
    token = csrf_token(request.cookies.get(hub.cookie_name, ""))
    return Session(name=identity.name, role=identity.role, csrf_token=token)


@router.delete("/api/v1/session", status_code=204)
def log_out(hub: Hub, _: Viewer, request: Request, response: Response) -> None:
    accounts.log_out(hub.database, request.cookies.get(hub.cookie_name, ""))
    response.delete_cookie(hub.cookie_name)


@router.get("/login", include_in_schema=False)
def follow_login_link(hub: Hub, token: str = "") -> Response:
    session_token = accounts.use_login_link(hub.database, token)
    response = RedirectResponse("./" if session_token else "./#/used-link", 303)
    if session_token:
        _set_cookie(hub, response, session_token)
    return response


def _set_cookie(hub: Context, response: Response, token: str) -> None:
    life_s, secure = int(accounts.LIFE_S["session"] or 0), hub.state.config.uses_https
    response.set_cookie(hub.cookie_name, token, life_s, secure=secure, httponly=True, samesite="strict")
