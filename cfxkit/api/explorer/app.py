"""The explorer's page, and the same answers as JSON."""

import importlib.metadata
import importlib.resources
import threading
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import msgspec
from attrs import frozen
from fastapi import Body, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import StringConstraints
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from cfxkit.api.answers import ItemMatch, RankAnswer, UserAnswer, WhatIfAnswer
from cfxkit.api.explorer.guard import Guard
from cfxkit.api.views import Inspector
from cfxkit.base.errors import ComponentError, InputError
from cfxkit.results.records import Explanation, ReasonExplanation

MOST_REQUEST_BYTES = 1 << 20
_MOST_REASONS = 200
_LONGEST_TEXT = 1000
_SCRIPTS = (
    "explorer",
    "address",
    "answers",
    "elements",
    "list",
    "explanations",
    "why-not",
    "history",
    "reasons",
)
_PAGES = {
    "/": ("cfxkit.api.explorer", "static/index.html", "text/html"),
    **{f"/{name}.js": ("cfxkit.api.explorer", f"static/{name}.js", "text/javascript") for name in _SCRIPTS},
    "/explorer.css": ("cfxkit.api.explorer", "static/explorer.css", "text/css"),
    "/style.css": ("cfxkit.report", "templates/style.css", "text/css"),
}
Text = Annotated[str, StringConstraints(max_length=_LONGEST_TEXT)]


@frozen
class RunAnswer:
    name: str
    recommender: str
    methods: list[str]
    editable: list[str]
    """The methods whose reasons can be edited."""
    explaining: list[str]
    """The methods that explain an item by a set of the history's items."""


def make_app(inspector: Inspector, token: str) -> FastAPI:
    # FastAPI's own pages of documentation load their scripts from the network.
    app = FastAPI(
        title="cfxkit explorer", version=importlib.metadata.version("cfxkit"), docs_url=None, redoc_url=None
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MOST_REQUEST_BYTES)
    app.add_middleware(Guard, token=token, open_paths=_PAGES)
    for error in (InputError, ComponentError, RequestValidationError, HTTPException):
        app.add_exception_handler(error, _refusal)
    for path, (package, file, kind) in _PAGES.items():
        app.add_route(path, _serving((importlib.resources.files(package) / file).read_bytes(), kind))
    _add_answers(app, inspector)
    return app


def _add_answers(app: FastAPI, inspector: Inspector) -> None:
    lock = threading.Lock()
    manifest = inspector.run.manifest
    kinds = (
        RunAnswer,
        list[str],
        list[ItemMatch],
        UserAnswer,
        dict[str, float],
        WhatIfAnswer,
        RankAnswer,
        Explanation,
        ReasonExplanation,
    )
    schemas, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")

    def giving(kind: Any) -> dict[int | str, dict[str, Any]]:
        refusal = {"description": 'A mistake in the request, as {"error": "what and how to fix it"}.'}
        return {
            200: {"content": {"application/json": {"schema": schemas[kinds.index(kind)]}}},
            "4XX": refusal,
        }

    def answer(ask: Callable[..., Any], *arguments: Any) -> Response:
        with lock:  # a model need not be safe for threads
            return Response(msgspec.json.encode(ask(*arguments)), media_type="application/json")

    @app.get("/api/run", responses=giving(RunAnswer))
    def run() -> Response:
        """The run's name, recommender and methods."""
        config = manifest["config"]
        return answer(
            RunAnswer,
            manifest["name"],
            config["recommender"]["use"],
            list(config["methods"]),
            list(manifest["reasons"]),
            inspector.questions.methods,
        )

    @app.get("/api/users", responses=giving(list[str]))
    def users(start: Text = "", count: Annotated[int, Query(ge=1, le=1000)] = 20) -> Response:
        """IDs that start like this, those of explained users first."""
        return answer(inspector.users, start, count)

    @app.get("/api/items", responses=giving(list[ItemMatch]))
    def items(search: Text, count: Annotated[int, Query(ge=1, le=1000)] = 10) -> Response:
        """The items that best match a title, some of its words, or an ID."""
        return answer(inspector.search, search, count)

    @app.get("/api/user", responses=giving(UserAnswer))
    def user(user: Text) -> Response:
        """A user's history, recommendations and explanations."""
        return answer(inspector.user, user)

    @app.get("/api/influence", responses=giving(dict[str, float]))
    def influence(user: Text, item: Text) -> Response:
        """How far each item of the history raises an item's score."""
        return answer(inspector.influence, user, item)

    @app.post("/api/what-if", responses=giving(WhatIfAnswer))
    def what_if(user: Annotated[Text, Body()], without: Annotated[list[Text], Body()]) -> Response:
        """The list without some items of the history."""
        return answer(inspector.what_if, user, without)

    @app.post("/api/rank", responses=giving(RankAnswer))
    def rank(
        user: Annotated[Text, Body()],
        item: Annotated[Text, Body()],
        without: Annotated[Sequence[Text], Body()] = (),
    ) -> Response:
        """An item's rank, with and without some items of the history."""
        return answer(inspector.rank, user, item, without)

    @app.post("/api/why", responses=giving(Explanation))
    def why(
        user: Annotated[Text, Body()],
        item: Annotated[Text | None, Body()] = None,
        method: Annotated[Text | None, Body()] = None,
        without: Annotated[Sequence[Text], Body()] = (),
    ) -> Response:
        """What a method says about an item, by default the first of each."""
        return answer(inspector.why, user, item, method, without)

    @app.post("/api/why-not", responses=giving(Explanation))
    def why_not(
        user: Annotated[Text, Body()],
        item: Annotated[Text, Body()],
        without: Annotated[Sequence[Text], Body()] = (),
    ) -> Response:
        """What keeps an item below the first."""
        return answer(inspector.why_not, user, item, without)

    @app.post("/api/rerank", responses=giving(ReasonExplanation))
    def rerank(
        user: Annotated[Text, Body()],
        method: Annotated[Text, Body()],
        reasons: Annotated[list[Text], Body(max_length=_MOST_REASONS)],
    ) -> Response:
        """A reasons method's ranking from just these reasons."""
        return answer(inspector.rerank, user, method, reasons)

    app.openapi().setdefault("components", {}).setdefault("schemas", {}).update(components)


def _serving(content: bytes, kind: str) -> Callable[[Request], Response]:
    return lambda request: Response(content, media_type=kind)


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problems = (f"{'.'.join(map(str, found['loc']))}: {found['msg']}." for found in error.errors()[:5])
        return JSONResponse({"error": " ".join(problems)}, 422)
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    text = str(error).encode(errors="replace").decode()
    return JSONResponse({"error": text}, 400 if isinstance(error, InputError) else 500)
