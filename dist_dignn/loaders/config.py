"""The settings that say how the graph is loaded, and cut into mini-batches."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from dist_dignn.needs import Need, Needs
from dist_dignn.settings import Settings
from dist_dignn.spellings import as_list, check_fanout

Fanout = Annotated[int, Field(lt=2**31), AfterValidator(check_fanout)]


class LoaderConfig(Settings):
    undirected: bool = False
    normalize_features: bool = False
    batch_size: int | None = Field(None, ge=1, lt=2**31)
    sampler: Literal["neighbors", "parts"] = "neighbors"
    fanout: Annotated[tuple[Fanout, ...], BeforeValidator(as_list), Field(min_length=1)] = (10, 10)
    table_fanout: Fanout = 64
    seed: int = Field(0, ge=0)


def sampler_needs(config: LoaderConfig) -> Needs:
    return {"sampler": frozenset({Need.LOCAL_EXAMPLES, Need.HISTORY})} if config.sampler == "parts" else {}
