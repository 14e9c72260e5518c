"""Keeps other sites out: a page elsewhere may aim a browser at loopback, or rebind its own name to it."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class LocalOnly:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan" or _is_local(Headers(scope=scope), scope["path"]):
            await self._app(scope, receive, with_headers)
        else:
            refusal = JSONResponse(
                {"error": "The explorer answers only its own page, at 127.0.0.1 or localhost."}, 403
            )
            await refusal(scope, receive, with_headers)


def _is_local(headers: Headers, path: str) -> bool:
    """Any port will do, as an SSH tunnel may have another; but a page on another port is another site."""
    host = headers.get("host", "")
    own_origin = all(origin == f"http://{host}" for origin in headers.getlist("origin"))
    own_site = path == "/" or headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    return bool(_LOOPBACK.fullmatch(host)) and own_origin and own_site
