"""The executor of ``import --workers``: Ray tasks read the parts, and Ray Data sorts the edges."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import ray
import ray.data
from ray.data.context import ShuffleStrategy

from dist_dignn.executor import Executor, Gather, R, Scatter, T
from dist_dignn.graph.block import offsets_of
from dist_dignn.long_steps import with_progress
from dist_dignn.runtime.ray import cluster
from dist_dignn.runtime.ray.session import joined_ray, private_ray
from dist_dignn.runtime.ray.tasks import own_errors, task_map
from dist_dignn.storage import Location

STEP = "The import"
ITEMS_A_TASK = 4
BUCKETS_A_TASK = 4
"""Ray keeps track of an object for each pair of a scattering and a gathering task."""


@contextmanager
def executor_on_ray(workers: int | None, address: str | None) -> Iterator[Executor]:
    """Use the caller's Ray, the one at ``address``, or a private one. Without ``workers``, all of its CPUs serve."""
    with ExitStack() as stack:
        on_cluster = ray.is_initialized() or bool(address)
        if address and not ray.is_initialized():
            stack.enter_context(joined_ray(address))
        elif not on_cluster:
            stack.enter_context(private_ray(workers or 1, object_store=None))
        yield RayExecutor(workers or max(1, int(ray.cluster_resources().get("CPU", 0))), on_cluster)


class RayExecutor(Executor):
    def __init__(self, workers: int, on_cluster: bool) -> None:
        self._workers = workers
        self.on_cluster = on_cluster

    def check_shared(self, place: Location, what: str) -> None:
        cluster.check_shared(place, what)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return task_map(STEP, function, items, self._workers, num_cpus=1)

    def shuffle(self, step: str, scatter: Scatter[T], items: Sequence[T], gather: Gather, buckets: int) -> None:
        """A row of the data set is all that one item sends to one bucket, so Ray Data moves arrays and not numbers."""
        if not items:
            return
        shared = ray.put((scatter, items))

        def scattered(batch: dict[str, np.ndarray]) -> pa.Table:
            scatter, items = ray.get(shared)
            return _as_table([sent for number in batch["id"] for sent in scatter(items[number])])

        def gathered(group: pa.Table) -> dict[str, list[int]]:
            bucket = group["bucket"][0].as_py()
            gather(bucket, np.concatenate([some.flatten().to_numpy() for some in group["values"].chunks]))
            return {"bucket": [bucket]}

        with own_errors(STEP), _quiet():
            numbers = ray.data.range(len(items), override_num_blocks=-(-len(items) // ITEMS_A_TASK))
            self._configure(numbers.context)
            rows = numbers.map_batches(scattered, batch_size=None)
            bounds = list(range(BUCKETS_A_TASK, buckets, BUCKETS_A_TASK)) or [buckets]
            ordered = rows.sort("bucket", boundaries=bounds)  # type: ignore[arg-type]
            done = ordered.map_batches(_each_bucket(gathered), batch_size=None, batch_format="pyarrow")
            for _ in with_progress(step, done.iter_rows(), buckets):
                pass

    def _configure(self, context: Any) -> None:
        # The default keeps the shuffled rows in actors, and loses them with a node.
        context.shuffle_strategy = ShuffleStrategy.SORT_SHUFFLE_PULL_BASED
        context.target_max_block_size = None  # A bucket must stay in one block.
        context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(cpu=self._workers)
        context.enable_progress_bars = False
        context.print_on_execution_start = False
        context.raise_original_map_exception = True


def _as_table(sent: list[tuple[int, np.ndarray]]) -> pa.Table:
    values = np.concatenate([np.empty(0, np.int64), *(some for _, some in sent)])
    lists = pa.LargeListArray.from_arrays(offsets_of(np.array([len(some) for _, some in sent], np.int64)), values)
    return pa.table({"bucket": pa.array([bucket for bucket, _ in sent], pa.int64()), "values": lists})


def _each_bucket(function: Callable[[pa.Table], dict[str, list[int]]]) -> Callable[[pa.Table], Iterator[Any]]:
    def each(rows: pa.Table) -> Iterator[Any]:
        _, firsts, counts = np.unique(rows["bucket"].to_numpy(), return_index=True, return_counts=True)
        for first, count in zip(firsts, counts, strict=True):
            yield function(rows.slice(first, count))

    return each


@contextmanager
def _quiet() -> Iterator[None]:
    """Ray Data would print its plan and its statistics, and the traceback of each error that we report ourselves."""
    logger = logging.getLogger("ray.data")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
