import re

from tests.support.processes import REPOSITORY


def test_the_image_installs_no_extension_that_pyg_would_send_cuda_tensors_to():
    """Its base has no CUDA compiler, so they would be built for the CPU only."""
    commands = re.sub(r"(?m)^#.*", "", (REPOSITORY / "cluster/Dockerfile").read_text())
    assert "pip install" in commands
    assert not re.search("sparse|scatter", commands)
