"""Runs the explorer on loopback."""

import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from cfxkit.api.explorer.app import make_app
from cfxkit.api.views import Inspector
from cfxkit.base.errors import InputError

USUAL_PORT = 8750
_HOST = "127.0.0.1"


def listen(inspector: Inspector, port: int | None, on_ready: Callable[[str], object]) -> None:
    """Until Ctrl-C. Without a `port`, the usual one, or any that is free if that is taken."""
    with _bind(port) as listener:
        # Loads the model, so that the first question is quick too.
        inspector.user(inspector.users(count=1)[0])
        token = secrets.token_urlsafe(32)
        app = make_app(inspector, token)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", proxy_headers=False))
        on_ready(f"http://{_HOST}:{listener.getsockname()[1]}/?token={token}")
        with suppress(KeyboardInterrupt):
            server.run([listener])


def _bind(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((_HOST, USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _bind(0)
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InputError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from None
    # Or each answer on an open connection would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
