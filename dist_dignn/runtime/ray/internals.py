"""All that is used of Ray's private modules, for want of a public call. It is why Ray's version is bound so tightly."""

from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

from ray._private import ray_constants


def on_loopback() -> AbstractContextManager[Any]:
    """Ray reads the variable for this only when it is imported, and replaces a loopback address given to ``init``."""
    return patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False)


def kuberay_autoscaling_config(name: str, namespace: str) -> dict[str, Any]:
    """As the autoscaler gets it: from the RayCluster resource, which the head's pod may read."""
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
    from ray.autoscaler._private.kuberay.node_provider import KubernetesHttpApiClient

    resource = KubernetesHttpApiClient(namespace).get(f"rayclusters/{name}")
    return _derive_autoscaling_config_from_ray_cr(resource)
