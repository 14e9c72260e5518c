"""One request through litellm: checked before it is sent, and held to a deadline."""

import json
import threading
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from cfxkit.llm.access import Access
from cfxkit.llm.library import litellm


class ForbiddenRequest(BaseException):
    """Not an `Exception`, as litellm would swallow that and send the request."""


class DeadlineError(Exception):
    """The whole answer did not arrive in time."""


class Exchange:
    def __init__(self, access: Access) -> None:
        self._access = access
        self.sent = False
        self.body: dict[str, Any] = {}
        """The response as the server wrote it. litellm's own form hides some ways of ending."""

    def complete(self, request: dict[str, Any], seconds: float) -> Any:
        """litellm's timeout starts again with each byte, so the call gets a thread that can be abandoned."""
        if objection := self._access.objection_to_environment():
            raise ForbiddenRequest(objection)
        response: Future[Any] = Future()

        def call() -> None:
            try:
                response.set_result(
                    litellm().completion(**request, api_key=self._access.key, logger_fn=self._watch)
                )
            except BaseException as error:
                response.set_exception(error)

        threading.Thread(target=call, daemon=True).start()
        if not wait([response], seconds).done:
            raise DeadlineError
        return response.result()

    def _watch(self, details: dict[str, Any]) -> None:
        """litellm calls this before it sends a request, and again with the response."""
        if details["log_event_type"] == "pre_api_call":
            prepared = details["additional_args"]
            url = str(prepared.get("api_base") or "")
            if objection := self._access.objection(url, prepared.get("headers") or {}, details["api_key"]):
                raise ForbiddenRequest(objection)
            self.sent = True
        elif details["log_event_type"] == "post_api_call":
            body = details["original_response"]
            with suppress(TypeError, ValueError):
                body = json.loads(body)
            if isinstance(body, dict):
                self.body = body
