from typing import Annotated

from typer import Option

from dist_dignn.cli.options import given


def generate(
    nodes: Annotated[int, Option(help="The number of nodes.")],
    edges: Annotated[int, Option(help="The exact number of undirected edges.")],
    out: Annotated[str, Option(metavar="GRAPH", help="The folder of the new graph store.")],
    classes: Annotated[int | None, Option(help="The number of classes (default 5).")] = None,
    features: Annotated[int | None, Option(help="The number of features (default 16).")] = None,
    homophily: Annotated[float | None, Option(help="The chance that an edge stays in its class (default 0.7).")] = None,
    communities: Annotated[int | None, Option(help="Their number (default: one for each 5,000 nodes).")] = None,
    mixing: Annotated[float | None, Option(help="The chance that an edge ignores them (default 0.02).")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same graph (default 0).")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a graph store that is already there.")] = False,
) -> None:
    """Generate a graph with skewed degrees, classes and communities."""
    from dist_dignn.data import generate as generator
    from dist_dignn.data.store import publish_store
    from dist_dignn.storage import Location

    shape = given(classes=classes, features=features, homophily=homophily, communities=communities, mixing=mixing)
    recipe = generator.Recipe.checked(given(nodes=nodes, edges=edges, seed=seed, **shape))
    location = Location.of(out)
    store = publish_store(generator.generate(recipe, location.name), location, overwrite=overwrite)
    print(f"Wrote {store.info.nodes:,} nodes and {store.info.edges:,} edges to {location}")
