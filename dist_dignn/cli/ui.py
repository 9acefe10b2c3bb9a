from typing import Annotated

from typer import Option


def ui(port: Annotated[int, Option(min=1, max=65535, help="The port to serve on, at localhost.")] = 5000) -> None:
    """Browse the runs in MLflow's web pages."""
    from dist_dignn.report.store import tracking_uri, without_passwords
    from dist_dignn.report.ui import serve

    if tracking_uri().startswith(("http://", "https://")):
        print(f"Runs are logged to a server, which has its own pages: {without_passwords(tracking_uri())}")
    else:
        serve(port)
