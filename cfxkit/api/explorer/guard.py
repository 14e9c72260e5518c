"""Keeps out other users of the machine, and other sites, whose pages may aim a browser at loopback."""

import re
import secrets
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
}


class Guard:
    """Only `open_paths`, which say nothing about the run, are answered without the token."""

    def __init__(self, app: ASGIApp, token: str, open_paths: Collection[str]) -> None:
        self._app = app
        self._token = token
        self._open_paths = open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (refusal or self._app)(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        if not _is_local(Headers(scope=scope), scope["path"]):
            message = "The explorer answers only its own page, at 127.0.0.1 or localhost."
            return JSONResponse({"error": message}, 403)
        if scope["path"] in self._open_paths:
            return None
        if not secrets.compare_digest(_token_of(scope).encode(), self._token.encode()):
            message = "The token is missing or wrong. Open the link that `cfxkit serve` printed."
            return JSONResponse({"error": message}, 401, {"WWW-Authenticate": "Bearer"})
        return None


def _token_of(scope: Scope) -> str:
    """Never a cookie, which a browser would also send to any other user's port on the same host."""
    header = Headers(scope=scope).get("authorization", "")
    return header.partition(" ")[2] or QueryParams(scope["query_string"]).get("token", "")


def _is_local(headers: Headers, path: str) -> bool:
    """Any port will do, as an SSH tunnel may have another; but a page on another port is another site."""
    host = headers.get("host", "")
    same_origin = all(origin == f"http://{host}" for origin in headers.getlist("origin"))
    same_site = path == "/" or headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    return bool(_LOOPBACK.fullmatch(host)) and same_origin and same_site
