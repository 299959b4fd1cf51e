import pytest

pytest.register_assert_rewrite("tests.testbeds.daily", "tests.testbeds.faults", "tests.testbeds.releases")
