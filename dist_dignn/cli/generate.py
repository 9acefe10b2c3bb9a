from typing import Annotated, Literal

from typer import Option

from dist_dignn.cli.options import given
from dist_dignn.errors import InputError


def generate(
    nodes: Annotated[int, Option(help="The number of nodes.")],
    out: Annotated[str, Option(metavar="GRAPH", help="The folder of the new graph store.")],
    edges: Annotated[int | None, Option(help="The exact number of undirected edges (roads: 1.35 per node).")] = None,
    kind: Annotated[Literal["social", "roads"], Option(case_sensitive=False, help="The kind of graph.")] = "social",
    classes: Annotated[int | None, Option(help="The number of classes (default 5).")] = None,
    features: Annotated[int | None, Option(help="The number of features (default 16).")] = None,
    homophily: Annotated[float | None, Option(help="The chance that an edge stays in its class (default 0.7).")] = None,
    communities: Annotated[int | None, Option(help="The number of communities (default: nodes / 5,000).")] = None,
    mixing: Annotated[float | None, Option(help="The chance that an edge ignores communities (default 0.02).")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same graph (default 0).")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a graph store that is already there.")] = False,
) -> None:
    """Generate a social graph, with skewed degrees and communities; or roads, whose label needs a long range."""
    from dist_dignn.graph import generate as social
    from dist_dignn.graph import roads
    from dist_dignn.graph.store import publish_store
    from dist_dignn.storage import Location

    location = Location.of(out)
    shape = given(nodes=nodes, edges=edges, seed=seed, classes=classes, features=features)
    ties = given(homophily=homophily, communities=communities, mixing=mixing)
    if kind == "roads":
        if ties:
            raise InputError(f"--{next(iter(ties))} shapes a social graph, not roads. Leave it out.")
        graph = roads.generate_roads(roads.RoadRecipe.checked(shape), location.name)
    elif edges is None:
        raise InputError("A social graph needs its number of edges. Give --edges.")
    else:
        graph = social.generate(social.Recipe.checked(shape | ties), location.name)
    store = publish_store(graph, location, overwrite=overwrite)
    print(f"Wrote {store.info.nodes:,} nodes and {store.info.edges:,} edges to {location}")
