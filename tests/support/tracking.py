from dist_dignn.tracking.store import tracking_uri


def client():
    from mlflow import MlflowClient

    return MlflowClient(tracking_uri())
