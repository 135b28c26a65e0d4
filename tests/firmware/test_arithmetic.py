"""The core's integer helpers."""

from hypothesis import given
from hypothesis import strategies as st

from holter_device.core.fixed_point import select_kth


@given(st.lists(st.integers(0, 20), min_size=1, max_size=32), st.data())
def test_select_kth_matches_sorting(values, data):
    rank = data.draw(st.integers(0, len(values) - 1))
    assert select_kth(values, len(values), rank) == sorted(values)[rank]
