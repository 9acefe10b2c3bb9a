from dist_dignn.report.store import tracking_uri
from tests.support.processes import REPOSITORY, background


def client():
    from mlflow import MlflowClient

    return MlflowClient(tracking_uri())


def children(run_id):
    """A sweep's trials, in order."""
    parent = client().get_run(run_id).info
    found = client().search_runs([parent.experiment_id], f"tags.mlflow.parentRunId = '{run_id}'")
    return sorted(found, key=lambda run: int(run.data.tags["trial.number"]))


HOST_NAME = "mlflow.test"
LOGIN = {"MLFLOW_TRACKING_USERNAME": "admin", "MLFLOW_TRACKING_PASSWORD": "made-up-for-this-test"}


def server(folder, port, *before):
    """The server of cluster/mlflow, which asks for ``LOGIN`` and also answers to ``HOST_NAME``."""
    settings = {
        "HOST_NAMES": f"another.test, {HOST_NAME.upper()}",
        "MLFLOW_AUTH_ADMIN_PASSWORD": LOGIN["MLFLOW_TRACKING_PASSWORD"],
        "MLFLOW_FLASK_SERVER_SECRET_KEY": "k" * 32,
    }
    command = *before, REPOSITORY / "cluster/mlflow/serve.sh", "--port", port, "--workers", 1
    return background(*command, log=folder / "server.log", env={"DATA": str(folder / "server"), **settings})
