"""Ray's local autoscaling cluster, made safe for a machine on which other Rays are running."""

import contextlib
import os
import tempfile
from types import SimpleNamespace
from unittest.mock import patch

from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FakeMultiNodeProvider
from ray.cluster_utils import AutoscalingCluster

from tests.support.network import free_port
from tests.support.processes import background, wait_until

STORE = {"object_store_memory": 2**27}


class _Cluster(AutoscalingCluster):
    def _generate_config(self, head_resources, worker_node_types, autoscaler_v2, address):
        """Ray's own config, and the provider type `fake_multinode`, both read a file that its wheel lacks."""
        head = {"ray.head.default": {"resources": dict(head_resources), "node_config": {}, "max_workers": 0}}
        provider = {"type": "external", "module": f"{FakeMultiNodeProvider.__module__}.FakeMultiNodeProvider"}
        provider |= {"gcs_address": address, "head_node_id": FAKE_HEAD_NODE_ID}
        steps = ["initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray"]
        switches = ["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check", "launch_multiple"]
        return {
            "cluster_name": "test",
            "max_workers": 8,
            "provider": provider | dict.fromkeys(switches, True),
            "available_node_types": head | worker_node_types,
            "head_node_type": "ray.head.default",
            "idle_timeout_minutes": 10,
            "auth": {},
            "file_mounts": {},
            "cluster_synced_files": [],
            **{f"{step}_commands": [] for step in steps},
        }


@contextlib.contextmanager
def autoscaling_cluster(resources, most, log, *options, v2=True):
    """Yields the address of a head without CPUs, which may add ``most`` nodes with these resources."""
    port = free_port()
    address = f"127.0.0.1:{port}"
    kind = {"resources": resources | STORE, "node_config": {}, "min_workers": 0, "max_workers": most}
    cluster = _Cluster({"CPU": 0} | STORE, {"worker": kind}, v2, address=address)
    with contextlib.ExitStack() as stack:
        # Ray's socket paths must be short.
        temp = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))

        def start_but_never_stop(command, env=None):
            """``ray stop`` would end every Ray on the machine. This one ends with its tree of processes."""
            if command[1] == "start":
                # Ray's workers would otherwise yield to every other process, and starve beside other tests.
                env |= {"RAY_worker_niceness": "0", "RAY_enable_autoscaler_v2": str(int(v2)), "PYTHONUNBUFFERED": "1"}
                more = ["--block", "--port", port, "--temp-dir", temp, *(options or ["--include-dashboard=false"])]
                stack.enter_context(background(*command, *more, log=log, env=env))

        stack.enter_context(patch("ray.cluster_utils.subprocess", SimpleNamespace(check_call=start_but_never_stop)))
        stack.enter_context(patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))  # For its drivers too.
        cluster.start()
        stack.callback(cluster.shutdown)
        wait_until(lambda: "Ray runtime started" in log.read_text())
        yield address
