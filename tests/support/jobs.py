"""What a worker is given, and what `ray job submit` is."""

import itertools
import shlex
from dataclasses import replace

from dist_dignn.config import Plan
from dist_dignn.graph.sources import open_graph
from dist_dignn.job import Job
from dist_dignn.partition import ensure_partition, ensure_regions
from dist_dignn.partition.shards import Partition, PartitionInfo, write_shard
from dist_dignn.planning.defaults import fit_to_graph
from dist_dignn.storage import Location
from dist_dignn.tasks import PAIR_TASKS, with_task


def job_maker(folder, cache):
    numbers = itertools.count()

    def make(graph, parts=1, owners=None, **values):
        """``owners`` takes the partitioner's place."""
        config = Plan.checked({"encoder": "mlp", "hidden": 8, "epochs": 8, "workers": parts, **values})
        store = open_graph(graph, cache, task=None if config.task in PAIR_TASKS else config.task)
        store, config = with_task(store, config)
        out = Location.of(folder / f"run-{next(numbers)}")
        if owners is None:
            partition = ensure_partition(store, parts, cache)
        else:
            shards = [write_shard(store, owners, part, out / "shards") for part in range(parts)]
            info = PartitionInfo(graph=store.info, method="given", shards=shards)
            partition = Partition(out / "shards", info, store=store)
        config = fit_to_graph(config, store.info)
        regions = ensure_regions(store, cache) if config.sampler == "parts" else None
        return Job(config, replace(partition, regions=regions), out)

    return make


def commands_of(job, shared):
    """The `ray job submit` commands in a job file's header."""
    lines = [line.lstrip("# ") for line in job.read_text().splitlines() if "ray job submit" in line]
    return [shlex.split(line.replace("$SHARED", str(shared))) for line in lines]
