import pytest

from tests.contract import training
from tests.slurm.conftest import ACTIVATE, over_ssh
from tests.testbeds import downloads


@pytest.mark.long
def test_xgboost_across_nodes(on_laptop):
    downloads.require(downloads.TRAINING)
    training.check(on_laptop, slurm=over_ssh(setup=[ACTIVATE, f"export PYTHONPATH={downloads.TRAINING}"]))
