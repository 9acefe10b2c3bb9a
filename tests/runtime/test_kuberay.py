"""The files of ``cluster/kuberay/``, as far as they can be checked without Kubernetes."""

import os
import pkgutil
from importlib.metadata import version
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.serve import Application
from ray.serve.schema import ServeDeploySchema

from dist_dignn.errors import InputError
from tests.support.processes import REPOSITORY


def load(name):
    return yaml.safe_load((REPOSITORY / f"cluster/kuberay/{name}.yaml").read_text())


@pytest.fixture(params=["raycluster", "rayjob", "rayservice"])
def resource(request):
    return load(request.param)


@pytest.fixture
def cluster(resource):
    spec = resource["spec"]
    return spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec


def pods(cluster):
    return [group["template"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]


def environment(container):
    return {variable["name"]: variable["value"] for variable in container.get("env", [])}


def strict(schema):
    """The schema, refusing unknown fields as ``kubectl apply`` does."""
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {name: strict(field) for name, field in schema["properties"].items()}
        schema.setdefault("additionalProperties", schema.get("x-kubernetes-preserve-unknown-fields", False))
    if "items" in schema:
        schema["items"] = strict(schema["items"])
    return schema


@pytest.mark.skipif(
    not os.environ.get("KUBERAY_CRDS"), reason="set KUBERAY_CRDS to ray-operator/config/crd/bases in a clone of KubeRay"
)
def test_the_files_pass_kuberays_schema(resource):
    group, api_version = resource["apiVersion"].split("/")
    crd = yaml.safe_load(Path(os.environ["KUBERAY_CRDS"], f"{group}_{resource['kind'].lower()}s.yaml").read_text())
    assert resource["kind"] == crd["spec"]["names"]["kind"]
    schemas = {served["name"]: served["schema"]["openAPIV3Schema"] for served in crd["spec"]["versions"]}
    validator = jsonschema.Draft4Validator(strict(schemas[api_version]))
    validator.validate(resource)
    assert not validator.is_valid({**resource, "spec": {**resource["spec"], "unknown": 1}})


def test_the_pods_pass_kubernetes_schema_and_mount_volumes_that_they_have(cluster):
    for pod in pods(cluster):
        kubernetes_validate.validate({"apiVersion": "v1", "kind": "Pod", **pod}, "1.34", strict=True)
        mounted = {mount["name"] for container in pod["spec"]["containers"] for mount in container["volumeMounts"]}
        assert mounted == {volume["name"] for volume in pod["spec"]["volumes"]}


def test_the_operators_rules_beyond_the_schema_hold(cluster):
    for group in cluster["workerGroupSpecs"]:
        assert 0 <= group["minReplicas"] <= group["replicas"] <= group["maxReplicas"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        assert not (group["rayStartParams"] and group.get("resources"))
    for pod in pods(cluster):
        assert pod["spec"].get("restartPolicy", "Never") == "Never"
        assert "RAY_enable_autoscaler_v2" not in environment(pod["spec"]["containers"][0])


def test_authentication_is_on_and_nothing_is_published(cluster):
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["rayVersion"] == version("ray")  # The operator refuses tokens without it.
    assert cluster["headGroupSpec"]["serviceType"] == "ClusterIP"


@pytest.mark.parametrize("resource", ["raycluster", "rayjob"], indirect=True)
def test_the_head_sees_no_gpu_and_a_worker_the_one_that_it_asks_for(cluster):
    head, worker = (pod["spec"]["containers"][0] for pod in pods(cluster))
    assert environment(head)["NVIDIA_VISIBLE_DEVICES"] == "void"
    assert cluster["headGroupSpec"]["rayStartParams"]["num-gpus"] == "0"
    assert worker["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert "NVIDIA_VISIBLE_DEVICES" not in environment(worker)  # It would override the device plugin's.


def test_rays_autoscaler_finds_the_gpu_group():
    resource = load("raycluster")
    assert resource["spec"]["enableInTreeAutoscaling"]
    assert resource["spec"]["autoscalerOptions"]["version"] == "v2"
    resource["metadata"]["namespace"] = "default"  # Kubernetes fills it in.
    head, gpu = _derive_autoscaling_config_from_ray_cr(resource)["available_node_types"].values()
    assert (head["resources"]["CPU"], head["resources"]["GPU"]) == (0, 0)
    assert gpu["resources"] == {"CPU": 6, "GPU": 1, "memory": 24 * 2**30}
    assert (gpu["min_workers"], gpu["max_workers"]) == (0, 8)


def test_the_services_application_is_built_from_its_config_and_only_with_a_token(monkeypatch):
    config = ServeDeploySchema(**yaml.safe_load(load("rayservice")["spec"]["serveConfigV2"]))
    (application,) = config.applications
    build = pkgutil.resolve_name(application.import_path)
    with pytest.raises(InputError, match="needs a token"):
        build(application.args)
    monkeypatch.setenv("DIST_DIGNN_TOKEN", "a" * 32)
    assert isinstance(build(application.args), Application)
