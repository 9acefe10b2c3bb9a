"""The files that make a stored model an MLflow pyfunc."""

import json
import platform
from pathlib import Path
from typing import NamedTuple

import mlflow
import pyarrow.parquet
import yaml

from dist_dignn.graph.store import GraphStore
from dist_dignn.prediction.model_store import PREDICTIONS_FILE, ModelInfo
from dist_dignn.report.signature import lookup_inputs, signature_of
from dist_dignn.storage import Location


class Loader(NamedTuple):
    """A module that is copied into the model's folder, the data that it gets, and the package that it needs."""

    name: str
    source: str
    data: str
    requirement: str


LOADERS = {
    "nodes": Loader("dist_dignn_lookup_3", "lookup.py", PREDICTIONS_FILE, "pyarrow"),
    "forecasts": Loader("dist_dignn_forecasts_1", "forecast_pyfunc.py", ".", "dist-dignn"),
    "pairs": Loader("dist_dignn_pairs_3", "pair_pyfunc.py", ".", "dist-dignn"),
}
"""By ``Task.pyfunc``. The predictions for single ids can all be stored, and are looked up.

A process imports it once for all models, so a loader that changes needs a new name.
"""


def add_pyfunc(folder: Location, run_id: str, store: GraphStore) -> None:
    """Make the model in ``folder`` one that ``mlflow.pyfunc.load_model`` takes. ``store`` is its graph.

    ``save_model`` would list the files of every installed package, which takes over a second, and would read the
    working directory, which a job may no longer have.
    """
    info = ModelInfo.read(folder)
    loader = LOADERS[info.task.pyfunc]
    with (folder / PREDICTIONS_FILE).open() as predictions:
        signature = signature_of(info, store.ids(), pyarrow.parquet.read_schema(predictions))
    model = mlflow.models.Model(run_id=run_id, signature=signature)
    python = platform.python_version()
    mlflow.pyfunc.add_to_model(model, loader.name, loader.data, "code", "conda.yaml", "python_env.yaml")
    requirements = [f"mlflow=={mlflow.__version__}", "pandas", loader.requirement]
    conda = {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": requirements}]}
    files = {
        f"code/{loader.name}.py": Path(__file__).with_name(loader.source).read_text("utf-8"),
        "requirements.txt": "\n".join(requirements) + "\n",
        "python_env.yaml": yaml.safe_dump({"python": python, "dependencies": ["-r requirements.txt"]}),
        "conda.yaml": yaml.safe_dump(conda),
        "inputs.json": json.dumps(lookup_inputs(info)),
        "MLmodel": model.to_yaml(),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content.encode())
