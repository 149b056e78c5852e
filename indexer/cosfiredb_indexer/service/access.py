"""Who may read and who may write."""

import hmac
import ipaddress
import re
import secrets
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

from cosfiredb.errors import InputError
from cosfiredb_indexer.service.privacy import is_own_connection

SHORTEST_TOKEN = 16
INVITATION_SECONDS = 3600

_CHALLENGE = {"WWW-Authenticate": "Bearer"}


@lru_cache(1024)
def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    """Say whether a name or address means this machine alone. No name is looked up."""
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _is_remote(end: tuple[str, int | None] | None) -> bool:
    """A Unix socket and an in-process client have no IP address, and are local."""
    address = _address(end[0]) if end else None
    return address is not None and not address.is_loopback


def _host_name(header: str) -> str:
    return re.sub(r":\d*$", "", header).strip("[]").lower()


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


class Access:
    """Judges each request by the addresses that it really came over, whoever runs the app."""

    def __init__(
        self,
        *,
        token: str | None,
        public: bool | None,
        writable: bool,
        hosts: Iterable[str],
        is_private: Callable[[], bool],
    ) -> None:
        self.writable, self._is_private = writable, is_private
        self._token, self._public = token, public
        self._hosts = {_host_name(one) for one in ([hosts] if isinstance(hosts, str) else hosts)}
        self._invitations: dict[str, float] = {}
        if token is not None and not re.fullmatch(rf"[!-~]{{{SHORTEST_TOKEN},}}", token):
            raise InputError(
                f"The token is too weak or odd. Use {SHORTEST_TOKEN} or more ASCII letters, "
                "digits or signs, with no spaces."
            )
        if token is None and (writable or public is False):
            raise InputError("Writing, and private reading, need a token. Give one.")
        if token is None and self._hosts and not public:
            raise InputError(
                "Other host names let other machines in. Give a token, or ask for public reading."
            )

    def check_host(self, request: Request) -> None:
        """Refuse an unknown name outright, unless the request could still sign in."""
        if self._token is None:
            self._require_known_host(request)

    def _is_known_host(self, request: Request) -> bool:
        """Stop DNS rebinding, in which a web site has its own name resolve to loopback."""
        server = request.scope.get("server")
        name = _host_name(request.headers.get("host", "localhost"))
        is_allowed = is_loopback(name) or not self._hosts.isdisjoint({name, "*"})
        return is_allowed or _is_remote(server) or bool(server and name == server[0])

    def _require_known_host(self, request: Request) -> None:
        if not self._is_known_host(request):
            name = _host_name(request.headers["host"])
            raise HTTPException(
                421,
                f"This server answers to the name {name!r:.100} only with a token. Use localhost, "
                "or have it started with --token-file or --allow-host (hosts= in Python).",
            )

    def has_token(self, request: Request) -> bool:
        """The page uses a header of its own, because a proxy's login may need Authorization."""
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        given = request.headers.get("cosfiredb-token") or (scheme.lower() == "bearer" and bearer)
        return bool(self._token and given and _same(given.strip(), self._token))

    def may_read(self, request: Request) -> bool:
        if self.has_token(request):
            return True
        if not self._is_known_host(request):
            return False
        if self._public:
            return True
        return self._public is None and self._is_trusted_locally(request)

    def _is_trusted_locally(self, request: Request) -> bool:
        server: Any = request.scope.get("server")
        client: Any = request.scope.get("client")
        if self._hosts or _is_remote(server) or _is_remote(client):
            return False
        if not self._is_private():
            return True
        if "x-forwarded-for" in request.headers:  # uvicorn would give that as the client's address.
            return False
        # A Unix socket has permissions of its own, and an in-process client is this very user.
        if not (server and _address(server[0])):
            return True
        return bool(client) and (not _address(client[0]) or is_own_connection(client, server))

    def check_read(self, request: Request) -> None:
        if self.may_read(request):
            return
        self._require_known_host(request)
        if self._token is None:
            raise HTTPException(
                403,
                "This server answers only users of its own machine who may read its database. "
                "Ask for a token or public reading.",
            )
        raise HTTPException(
            401, "Reading needs the token. Send it as 'Authorization: Bearer TOKEN'.", _CHALLENGE
        )

    def check_write(self, request: Request) -> None:
        if not self.writable:
            raise HTTPException(403, "This server is read-only. Start it with --writable to label.")
        self.check_same_site(request)
        if not self.has_token(request):
            raise HTTPException(
                401,
                "Writing needs the token. Send it as 'Authorization: Bearer TOKEN'.",
                _CHALLENGE,
            )

    def check_same_site(self, request: Request) -> None:
        """Browsers say where a request comes from. Other clients send neither header."""
        site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
        if site is not None:
            is_own = site in ("same-origin", "none")
        else:
            is_own = origin is None or origin.partition("://")[2] == request.headers.get("host")
        if not is_own:
            raise HTTPException(403, "Another web site may not write here. Use this server's page.")

    def invite(self) -> str:
        """Return a code that gives a browser the token, once, so that no link holds the token."""
        code = secrets.token_urlsafe(16)
        self._invitations[code] = time.monotonic() + INVITATION_SECONDS
        return code

    def redeem(self, code: str) -> str:
        if self._token is None or self._invitations.pop(code, 0) < time.monotonic():
            raise HTTPException(403, "This link has been used or has expired. Enter the token.")
        return self._token
