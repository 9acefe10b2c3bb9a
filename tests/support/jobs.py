"""What a worker is given, and what `ray job submit` is."""

import itertools
import shlex
from dataclasses import replace

from dist_dignn.config import Request
from dist_dignn.graph.sources import open_graph
from dist_dignn.job import Job
from dist_dignn.partition import ensure_partition, ensure_regions
from dist_dignn.partition.shards import Partition, PartitionInfo
from dist_dignn.partition.shuffle import Shuffle
from dist_dignn.planning.plan import make_plan
from dist_dignn.planning.presets import with_preset
from dist_dignn.storage import Location
from dist_dignn.tasks.registry import node_label_type, task_of, with_task


def preset_plan(data_set, file=None, **settings):
    """What the settings, the file and the data set's preset come to, before any graph is seen."""
    return with_preset(Request.of(settings, file), data_set).as_plan()


def job_maker(folder, cache):
    numbers = itertools.count()

    def make(graph, parts=1, owners=None, **values):
        """``owners`` takes the partitioner's place."""
        request = Request.of({"encoder": "mlp", "hidden": 8, "epochs": 8, "workers": parts, **values})
        store = open_graph(graph, cache, task=node_label_type(request["task"]))
        store, request = with_task(store, request, cache)
        out = Location.of(folder / f"run-{next(numbers)}")
        if owners is None:
            partition = ensure_partition(store, parts, cache)
        else:
            (shuffle := Shuffle(store, parts, out / "shards")).plan(owners, None)
            shards = shuffle.write_shards()
            info = PartitionInfo(graph=store.info, method="given", shards=shards)
            partition = Partition(out / "shards", info, store=store)
        config = make_plan(request, store.info)
        regions = None
        if config.sampler == "parts":
            regions = ensure_regions(task_of(store.info).clustered_graph(store, cache), cache)
        return Job(config, replace(partition, regions=regions), out)

    return make


def commands_of(job, shared):
    """The `ray job submit` commands in a job file's header."""
    lines = [line.lstrip("# ") for line in job.read_text().splitlines() if "ray job submit" in line]
    return [shlex.split(line.replace("$SHARED", str(shared))) for line in lines]
