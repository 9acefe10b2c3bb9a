"""Where the package runs. ``make`` runs this file before it installs, so it must work alone, and on an old Python."""

import platform
import sys
import sysconfig

PYTHONS = "3.11", "3.12", "3.13", "3.14"
MACHINES = "Linux x86_64", "Linux aarch64", "Darwin arm64"


def unsupported() -> str:
    """Why the package cannot run here, if it cannot."""
    if f"{platform.system()} {platform.machine()}" not in MACHINES:
        return (
            "dist-dignn runs on Linux (x86-64 or Arm) and on macOS with an Arm build of Python, but this is "
            f"{platform.system()} {platform.machine()}. Use a Linux container, or on Windows WSL 2."
        )
    if platform.python_version().rpartition(".")[0] not in PYTHONS:
        return (
            f"dist-dignn needs Python {PYTHONS[0]} to {PYTHONS[-1]}, but this is {platform.python_version()}. "
            f"Install one, and name it: `make run PYTHON=python{PYTHONS[0]}`."
        )
    return ""


def without_wheels() -> str:
    """Why pip would not find the locked packages, if it would not."""
    if platform.python_implementation() != "CPython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "Ray has no wheels for PyPy or a free-threaded Python. Name another: `make run PYTHON=python3.11`."
    libc, version = platform.libc_ver()
    if platform.system() == "Linux" and (libc != "glibc" or [int(n) for n in version.split(".")[:2]] < [2, 28]):
        return "PyTorch's wheels need glibc 2.28 or later. Use a newer Linux that is not Alpine, or a container."
    if platform.system() == "Darwin" and int(platform.release().partition(".")[0]) < 23:
        return "PyTorch's wheels need macOS 14 or later. Update macOS, or use a Linux container."
    return ""


if __name__ == "__main__":
    sys.exit(unsupported() or without_wheels() or 0)
