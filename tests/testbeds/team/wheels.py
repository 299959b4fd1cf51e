"""The wheels that a notebook's pod installs as it starts."""

from tests.testbeds import downloads
from tests.testbeds.team import tools


def serve(kube):
    """A context manager, which gives the variables that lead a pod's pip to them."""
    return downloads.serve_wheels(kube.host_address, tools.WHEELS)
