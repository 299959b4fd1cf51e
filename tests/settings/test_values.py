from contextlib import suppress

import pytest
from dask.utils import parse_bytes
from hypothesis import given
from hypothesis import strategies as st

from daskup.node.clocks import format_duration
from daskup.settings.values import NEVER, BadValueError, parse_duration, parse_flag, parse_limit, parse_size


@given(
    st.integers(1, 4000),
    st.sampled_from(["MB", "GB", "TB", "MiB", "GiB", "TiB", "M", "G", "Gi"]),
    st.sampled_from(["", " "]),
    st.sampled_from([str.lower, str.upper, str]),
)
def test_sizes_mean_what_they_mean_to_dask(number, unit, gap, case):
    text = case(f"{number}{gap}{unit}")
    assert parse_size(text) == parse_bytes(text)


@given(st.integers(1, 999))
def test_a_share_is_the_same_as_number_text_or_percentage(thousandths):
    share = thousandths / 1000
    assert parse_size(share) == parse_size(str(share)) == parse_size(f"{thousandths / 10}%") == share


@given(st.integers(1, 10**15) | st.floats(1, 10**15))
def test_a_bare_number_from_one_up_is_never_a_size(number):
    with pytest.raises(BadValueError, match="has no unit"):
        parse_size(number)


@pytest.mark.parametrize("value", ["GB", "-1GB", "14 bananas", "14B", 0, "100%", True, [1], "1e9", "nan"])
def test_bad_sizes(value):
    with pytest.raises(BadValueError):
        parse_size(value)


def test_limits_can_be_off_or_automatic():
    assert [parse_limit(value) for value in (0, "None", "auto", "1.5 GiB")] == [0, 0, None, 3 * 2**29]


@given(st.integers(1, 10**7))
def test_a_printed_duration_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("2 Hours", 7200), ("1h 30min", 5400), ("1.5d", 129600), ("45M", 2700), (" Never ", NEVER)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("value", [30, "30", "soon", "none", "0s", "-5m", "1h30", "5 months", "500ms", ""])
def test_bad_durations(value):
    with pytest.raises(BadValueError):
        parse_duration(value)


@given(
    st.text() | st.text("0123456789.% gbihmsd-"), st.sampled_from([parse_size, parse_duration, parse_flag])
)
def test_any_text_is_read_or_refused_with_a_fix(text, parse):
    with suppress(BadValueError):
        assert parse(text) >= 0
