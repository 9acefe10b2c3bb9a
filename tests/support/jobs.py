import shlex


def commands_of(job, shared):
    """The `ray job submit` commands in a job file's header."""
    lines = [line.lstrip("# ") for line in job.read_text().splitlines() if "ray job submit" in line]
    return [shlex.split(line.replace("$SHARED", str(shared))) for line in lines]
