"""The routes of ``dist-dignn serve``."""

import hmac
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

import pyarrow as pa
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from dist_dignn import __version__
from dist_dignn.api.current import CurrentModel
from dist_dignn.api.online import Scorer
from dist_dignn.errors import InputError

MAX_BODY_BYTES = 2**22
LOOPBACK_NAMES = "localhost", "127.0.0.1", "::1"
SCORING = "/predict", "/pairs", "/top-k"
OPEN = "/health", "/docs", "/openapi.json"
"""These need no token."""
FIELDS = {f"--{name}": name for name in ("threshold", "precision", "recall", "at")}
FIELDS |= {"--class": "class_name", "--top-k": "k", "--type": "node_type"}
"""The field of a request that stands for each option in a message of ``predict``."""
OPTION = re.compile(rf"(?<![\w'-])({'|'.join(FIELDS)})(?![\w-])")
Records = list[dict[str, Any]]
Tables = Records | dict[str, Records]
Id = StrictInt | StrictStr


class Metrics(Protocol):
    def observe(self, route: str, status: int, seconds: float) -> None: ...

    async def exposition(self) -> bytes:
        """Of all replicas, in Prometheus's text format."""


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    edges: Tables | None = Field(
        None, description="Edges that are added for this request, with their imported columns."
    )


class _Flagging(_Body):
    threshold: float | None = None
    precision: float | None = None
    recall: float | None = None
    class_name: StrictStr | StrictInt | bool | None = None


class Predict(_Flagging):
    nodes: Tables = Field(
        description="New or changed nodes, with their imported columns; or only the ids of known ones."
    )
    at: StrictStr | StrictInt | float | None = Field(None, description="The time of a forecast.")
    embeddings: bool = False


class Pairs(_Flagging):
    pairs: Records | list[tuple[Id, Id]]
    nodes: Tables | None = None


class TopK(_Body):
    nodes: list[Id] | Records
    k: StrictInt
    node_type: str | None = None


class Answer(BaseModel):
    model: str = Field(description="A fingerprint of the model and the graph that have answered.")
    predictions: Records


def make_app(current: CurrentModel, metrics: Metrics, token: str | None) -> FastAPI:
    """Without a ``token``, it answers only requests that are addressed to this machine."""
    secured = [Depends(HTTPBearer(auto_error=False))] if token else []
    app = FastAPI(title="dist-dignn", version=__version__, redoc_url=None)

    def answer(method: Callable[..., pa.Table], body: _Body) -> Answer:
        loaded = current.loaded
        return Answer(model=loaded.version, predictions=method(loaded.scorer, **dict(body)).to_pylist())

    @app.post("/predict", dependencies=secured)
    def predict(body: Predict) -> Answer:
        """Score new, changed or known nodes."""
        return answer(Scorer.predict, body)

    @app.post("/pairs", dependencies=secured)
    def pairs(body: Pairs) -> Answer:
        """Score pairs of nodes."""
        return answer(Scorer.pairs, body)

    @app.post("/top-k", dependencies=secured)
    def top_k(body: TopK) -> Answer:
        """List the likeliest new links of some nodes."""
        return answer(Scorer.top_k, body)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """``stale`` means that a newer model or graph cannot be loaded, so the one before it still answers."""
        return {"status": "stale" if current.failure else "ok", "model": current.loaded.version}

    @app.get("/metrics", dependencies=secured, response_class=Response)
    async def prometheus() -> Response:
        return Response(await metrics.exposition(), media_type="text/plain; version=0.0.4; charset=utf-8")

    @app.exception_handler(InputError)
    async def refused(request: Request, error: InputError) -> Response:
        return _error(400, OPTION.sub(lambda found: FIELDS[found[0]], str(error)))

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        first = max(error.errors(), key=lambda own: len(own["loc"]))  # Of a field's forms, the one that fits best.
        where = next((part for part in first["loc"][1:2] if isinstance(part, str)), "The body")
        return _error(422, f"{where[:60]}: {first['msg']}. /docs describes the JSON that this route takes.")

    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)

    @app.middleware("http")
    async def guarded(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        started = time.perf_counter()
        status = 500
        try:
            response = _refusal(request, token) or await proceed(request)
            status = response.status_code
            return response
        finally:
            if request.scope["path"] in SCORING:
                metrics.observe(request.scope["path"], status, time.perf_counter() - started)

    return app


def _refusal(request: Request, token: str | None) -> Response | None:
    if request.scope["path"] in OPEN:
        return None
    if token is None:
        # A web page could otherwise reach this server under a name of its own.
        is_local = request.url.hostname in LOOPBACK_NAMES
        return None if is_local else _error(403, "Without a token, this server answers only as localhost.")
    if hmac.compare_digest(request.headers.get("authorization", "").encode(), f"Bearer {token}".encode()):
        return None
    response = _error(401, "Send the server's token, in the header Authorization: Bearer TOKEN.")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _error(status: int, cause: str) -> Response:
    return JSONResponse({"detail": cause.encode(errors="replace").decode()}, status)
