from typing import Annotated

from typer import Argument


def report(folder: Annotated[str, Argument(metavar="DIR", help="The folder of a run or of a sweep.")]) -> None:
    """Write DIR/report.html, and log it to the run in MLflow. DIR need not have finished."""
    from dist_dignn.storage import Location
    from dist_dignn.tracking.messages import messages_shown
    from dist_dignn.tracking.models import log_files
    from dist_dignn.tracking.report import describe_folder, write_report

    with messages_shown():
        out = Location.of(folder)
        info, files = describe_folder(out), write_report(out)
        log_files(info.config.experiment, info.mlflow_run_id, files)
    print(files[0])
