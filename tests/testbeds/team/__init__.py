"""What Dask Gateway and JupyterHub need on the test Kubernetes."""

from tests.testbeds.commands import ROOT

FOLDER = ROOT / ".venv" / "testbed-team"
