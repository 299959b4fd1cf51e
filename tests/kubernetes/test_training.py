import pytest

from tests.contract import training


@pytest.mark.long
def test_xgboost_across_pods(stack, kube, tmp_path):
    kube.import_images(training.write_image(tmp_path))
    training.check(stack, image=training.TAG)
