from typing import Annotated

from typer import Argument


def report(folder: Annotated[str, Argument(metavar="DIR", help="The folder of a run or of a sweep.")]) -> None:
    """Write DIR/report.html, and log it to the run in MLflow. DIR need not have finished."""
    from dist_dignn.report.messages import messages_shown
    from dist_dignn.report.models import log_files
    from dist_dignn.report.page import describe_folder, write_report
    from dist_dignn.storage import Location

    with messages_shown():
        out = Location.of(folder)
        info = describe_folder(out)
        files = write_report(out)
        log_files(info.config.experiment, info.mlflow_run_id, files)
    print(files[0])
