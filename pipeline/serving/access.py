"""Who may ask. With a token, whoever has it. With none, only programs on this machine, and no web page."""

import hmac
import os
from functools import lru_cache
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.types import Scope

from ...storage.errors import InputError
from .request import RequestError

TOKEN_VARIABLE = "INFOMLP_TOKEN"
SHORTEST_TOKEN = 16
MAKE_ONE = "Make one with `openssl rand -hex 32`."


def checked_token(given: str | None) -> str | None:
    """By default the environment's. No message may quote it."""
    token = os.environ.get(TOKEN_VARIABLE) or None if given is None else given
    if token is None:
        return None
    token = token.strip()
    if len(token) < SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise InputError(f"A token is one line of at least {SHORTEST_TOKEN} ASCII characters. {MAKE_ONE}")
    return token


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@lru_cache(maxsize=64)
def _names_loopback(authority: bytes) -> bool:
    try:
        return is_loopback(urlsplit(b"//" + authority).hostname.decode())  # type: ignore[union-attr]
    except (ValueError, AttributeError):
        return False


def _check_local(scope: Scope, headers: dict[bytes, bytes]) -> None:
    """A page can reach loopback through the user's browser: from its own origin, or by pointing its name here."""
    remedy = f"To serve others, set {TOKEN_VARIABLE}."
    host = headers.get(b"host", b"localhost")
    if scope.get("client") and not is_loopback(scope["client"][0]):
        raise RequestError(
            "Authorization", f"this server has no token, so it serves only its own machine. {remedy}", 403
        )
    if not _names_loopback(host):
        raise RequestError("Host", f"it must be localhost or a loopback address. {remedy}", HTTPStatus.FORBIDDEN)
    if headers.get(b"origin", b"://" + host).partition(b"://")[2] != host:
        raise RequestError("Origin", "pages of other sites may not call this server.", HTTPStatus.FORBIDDEN)


def check_access(scope: Scope, token: str | None) -> None:
    headers = dict(scope["headers"])
    if token is None:
        return _check_local(scope, headers)
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), token.encode()):
        raise RequestError("Authorization", "give the server's token, as `Bearer TOKEN`.", HTTPStatus.UNAUTHORIZED)
