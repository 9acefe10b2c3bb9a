"""The settings that say how a run is recorded in MLflow."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from dist_dignn.settings import Settings
from dist_dignn.spellings import as_tags, check_registry_name


class MlflowConfig(Settings):
    experiment: str = Field("dist-dignn", min_length=1)
    run_name: str | None = Field(None, min_length=1, max_length=250)
    tags: Annotated[dict[str, str], BeforeValidator(as_tags)] = Field({}, max_length=80)
    registered_model: Annotated[str, AfterValidator(check_registry_name)] | None = None
