"""``dist-dignn serve``, and the application that a KubeRay ``RayService`` imports."""

import logging
import os
from functools import partial
from importlib.util import find_spec
from typing import Any

from pydantic import Field

from dist_dignn.api.prediction import is_mlflow_address, load
from dist_dignn.errors import InputError
from dist_dignn.graph.sources import data_set_name
from dist_dignn.report.messages import messages_shown
from dist_dignn.settings import Settings
from dist_dignn.storage import Location

log = logging.getLogger(__name__)
TOKEN = "DIST_DIGNN_TOKEN"
MIN_TOKEN_LENGTH = 16
LOOPBACK = "127.0.0.1"


class ServeOptions(Settings):
    model: str
    graph: str | None = None
    replicas: int = Field(1, ge=1)
    threads: int = Field(1, ge=1)
    allow_drift: bool = False


def _token(needed: bool) -> str | None:
    token = os.environ.get(TOKEN, "").strip() or None
    if (token is None and needed) or (token and not (len(token) >= MIN_TOKEN_LENGTH and token.isascii())):
        raise InputError(
            f"A server that other machines can reach needs a token of at least {MIN_TOKEN_LENGTH} ASCII characters. "
            f"Set one, as in: export {TOKEN}=$(openssl rand -hex 32)"
        )
    return token


def _replica_app(options: ServeOptions, token: str | None, metrics: Any) -> Any:
    import torch

    from dist_dignn.api.current import CurrentModel
    from dist_dignn.api.http import make_app

    torch.set_num_threads(options.threads)
    current = CurrentModel(options.model, options.graph, options.allow_drift)
    current.follow()
    return make_app(current, metrics, token)


def _application(options: ServeOptions, token: str | None) -> Any:
    if not find_spec("mmh3"):
        raise InputError("serve needs Ray Serve. In the clone, run: pip install '.[serve]'")
    from dist_dignn.runtime.ray.serve import application

    return application(partial(_replica_app, options, token), options.replicas, options.threads)


def application(args: dict[str, Any]) -> Any:
    """For Ray Serve's own ``import_path``. The ``args`` are ``model``, ``graph``, ``replicas`` and ``threads``."""
    return _application(ServeOptions.checked(args), _token(needed=True))


def serve(options: ServeOptions, host: str, port: int, address: str | None) -> None:
    """Answer until this process is interrupted."""
    from dist_dignn.api.http import LOOPBACK_NAMES

    token = _token(needed=host not in LOOPBACK_NAMES)
    with messages_shown():
        load(options.model)
        options = options.model_copy(update={key: _absolute(getattr(options, key)) for key in ("model", "graph")})
        built = _application(options, token)
        from dist_dignn.runtime.ray.serve import serving

        with serving(built, host, port, address, options.replicas * options.threads) as wait:
            log.info(
                "Serving %s at http://%s:%d; /docs describes the routes. Ctrl-C ends it", options.model, host, port
            )
            wait()


def _absolute(place: str | None) -> str | None:
    """A replica has another working directory. A symbolic link stays one, so that it can be pointed elsewhere."""
    if place is None or is_mlflow_address(place) or data_set_name(place) or not Location.of(place).is_local:
        return place
    return os.path.abspath(os.path.expanduser(place))
