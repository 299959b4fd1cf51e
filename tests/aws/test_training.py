import pytest

from tests.contract import training


@pytest.mark.long
def test_xgboost_across_instances(stack, machines, engine, tmp_path):
    engine.docker("load", "--input", training.write_image(tmp_path))
    training.check(stack, image=training.TAG)
