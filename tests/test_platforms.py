import platform
import runpy
import shutil
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

import dist_dignn
from dist_dignn import platforms
from tests.support.processes import REPOSITORY, fails, run

LINUX = {
    "system": "Linux",
    "machine": "x86_64",
    "python_version": "3.11.0",
    "python_implementation": "CPython",
    "libc_ver": ("glibc", "2.28"),
}
MAC = {"system": "Darwin", "machine": "arm64", "release": "23.0.0", "libc_ver": ("", "")}
UNSUPPORTED = [
    ({"system": "Windows", "machine": "AMD64"}, "this is Windows AMD64"),
    (MAC | {"machine": "x86_64"}, "this is Darwin x86_64"),
    ({"machine": "ppc64le"}, "this is Linux ppc64le"),
    ({"python_version": "3.10.13"}, "needs Python 3.11 to 3.14, but this is 3.10.13"),
    ({"python_version": "3.15.0"}, "needs Python 3.11 to 3.14, but this is 3.15.0"),
]
WITHOUT_WHEELS = [
    ({"libc_ver": ("glibc", "2.9")}, "glibc 2.28"),
    ({"libc_ver": ("", "")}, "glibc 2.28"),
    (MAC | {"release": "22.6.0"}, "macOS 14"),
    ({"python_implementation": "PyPy"}, "PyPy"),
]


def pretend(monkeypatch, machine):
    for name, value in (LINUX | machine).items():
        monkeypatch.setattr(platform, name, lambda value=value: value)


def status_of_makes_check():
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(platforms.__file__, run_name="__main__")
    return ended.value.code


@pytest.mark.parametrize("machine", [{}, {"machine": "aarch64"}, MAC, {"python_version": "3.14.2"}])
def test_a_supported_platform_passes(machine, monkeypatch):
    pretend(monkeypatch, machine)
    assert status_of_makes_check() == 0


@pytest.mark.parametrize(("machine", "message"), UNSUPPORTED + WITHOUT_WHEELS)
def test_another_platform_is_refused_before_the_install(machine, message, monkeypatch):
    pretend(monkeypatch, machine)
    assert message in status_of_makes_check()


@pytest.mark.parametrize(("machine", "message"), UNSUPPORTED)
def test_the_command_and_the_api_refuse_another_platform(machine, message, monkeypatch, cli):
    pretend(monkeypatch, machine)
    status, _, said = cli("info", "demo")
    assert status == 1
    assert message in said
    with pytest.raises(dist_dignn.DistDignnError, match=message):
        from dist_dignn import train  # noqa: F401


def test_make_installs_nothing_on_another_platform(tmp_path):
    (tmp_path / "dist_dignn").mkdir()
    for name in ("Makefile", "pyproject.toml", "constraints.txt", "dist_dignn/platforms.py"):
        shutil.copy(REPOSITORY / name, tmp_path / name)
    (tmp_path / "sitecustomize.py").write_text("import platform\nplatform.machine = lambda: 'riscv64'\n")
    fails(run("make", "run", f"PYTHON={sys.executable}", cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)}), "riscv64")
    assert not (tmp_path / ".venv").exists()


def test_pip_accepts_the_same_pythons():
    required = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["requires-python"]
    assert tuple(SpecifierSet(required).filter(f"3.{minor}" for minor in range(30))) == platforms.PYTHONS
