"""Replicas of an ASGI app on Ray Serve, and the counts of their requests."""

import asyncio
import logging
import os
import re
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import prometheus_client
import ray
from ray import serve

from dist_dignn.errors import InputError, TrainingError, first_line
from dist_dignn.runtime.ray.session import joined_ray, private_ray
from dist_dignn.runtime.signals import exit_on_sigterm

NAME = "dist-dignn"
MAX_ONGOING = 4
MAX_QUEUED = 256
"""Beyond so many waiting requests, a proxy answers 503."""
FLUSH_S = 0.5
QUIET: dict[str, Any] = {"log_level": "WARNING", "enable_access_log": False}
SECONDS = 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10


class Counts:
    """One for all replicas, since a scrape reaches only one of those."""

    def __init__(self) -> None:
        self._registry = registry = prometheus_client.CollectorRegistry()
        labels = ["route", "status"]
        self._requests = prometheus_client.Counter("dist_dignn_requests", "Requests.", labels, registry=registry)
        self._seconds = prometheus_client.Histogram(
            "dist_dignn_request_seconds", "Time in a replica.", labels[:1], registry=registry, buckets=SECONDS
        )

    async def add(self, requests: list[tuple[str, int, float]]) -> None:
        for route, status, seconds in requests:
            self._requests.labels(route, status).inc()
            self._seconds.labels(route).observe(seconds)

    async def exposition(self) -> bytes:
        return prometheus_client.generate_latest(self._registry)


class _SentCounts:
    """A replica's side of ``Counts``. It sends a few requests at a time."""

    def __init__(self) -> None:
        self._counts = serve.get_deployment_handle("Counts", _check_exists=False)
        self._waiting: list[tuple[str, int, float]] = []

    def observe(self, route: str, status: int, seconds: float) -> None:
        if not self._waiting:
            asyncio.get_running_loop().call_later(FLUSH_S, self._send)
        self._waiting.append((route, status, seconds))

    def _send(self) -> Any:
        waiting = self._waiting
        self._waiting = []
        return self._counts.add.remote(waiting)

    async def exposition(self) -> bytes:
        await self._send()
        return await self._counts.exposition.remote()


def application(make_app: Callable[[Any], Any], replicas: int, cpus: int) -> serve.Application:
    """``make_app`` runs in each replica, and gets what counts its requests."""

    def build() -> Any:
        return make_app(_SentCounts())

    @serve.ingress(build)
    class Scorer:
        def __init__(self, counts: Any) -> None:
            """``counts`` is only here to be part of the application."""

    counts = serve.deployment(Counts, ray_actor_options={"num_cpus": 0}, logging_config=QUIET).bind()
    return serve.deployment(
        Scorer,
        num_replicas=replicas,
        ray_actor_options={"num_cpus": cpus},
        max_ongoing_requests=MAX_ONGOING,
        max_queued_requests=MAX_QUEUED,
        max_constructor_retry_count=2,
        logging_config=QUIET,
    ).bind(counts)


@contextmanager
def serving(
    built: serve.Application, host: str, port: int, address: str | None, cpus: int
) -> Iterator[Callable[[], None]]:
    """Yields a function that waits for an interrupt. The application is removed afterwards."""
    with ExitStack() as stack:
        if address or ray.is_initialized():
            stack.enter_context(joined_ray(address or "auto"))
            stack.callback(_shut_down_if_idle)
        else:
            _check_port(host, port)
            stack.enter_context(private_ray(max(cpus, os.cpu_count() or 1)))
        logging.getLogger("ray.serve").setLevel(logging.ERROR)
        stack.enter_context(exit_on_sigterm())  # In place of the handler that Ray has just installed.
        stack.callback(serve.delete, NAME)
        try:
            serve.start(http_options={"host": host, "port": port}, logging_config=QUIET)
            _check_proxy(host, port)
            serve.run(built, name=NAME, logging_config=QUIET)
        except RuntimeError as error:
            causes = re.findall(r"dist_dignn\.errors\.\w+: (.*)", str(error))
            raise TrainingError(causes[-1] if causes else f"The server did not start: {first_line(error)}") from error
        with suppress(KeyboardInterrupt):
            yield _wait


def _wait() -> None:
    while True:
        signal.pause()


def _shut_down_if_idle() -> None:
    if not serve.status().applications:
        serve.shutdown()


def _check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from error


def _check_proxy(host: str, port: int) -> None:
    """A cluster has one proxy for all applications, and a later start does not move it."""
    from ray.serve.context import _get_global_client

    client = _get_global_client()
    assert client is not None
    running = client.http_config
    if (running.host, running.port) != (host, port):
        raise InputError(
            f"Ray Serve listens on {running.host}:{running.port} of this cluster. Give that --host and --port."
        )
