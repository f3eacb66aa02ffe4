"""The short cut through a scalars reply reads what the long way reads."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from watcher.castform import payloads
from watcher.castform.errors import BadReply
from watcher.castform.plain_points import plain_columns
from watcher.castform.transport import parse_json

SEPARATORS = [(",", ":"), (", ", ": ")]
NUMBERS = st.floats() | st.integers(-1, 6) | st.sampled_from([1e-7, 1e21, 10**400])
POINTS = st.fixed_dictionaries({"step": st.integers(0, 6) | NUMBERS, "value": NUMBERS})
ODDITIES = st.sampled_from([None, 1, "e", [], {"step": 1}, {"value": 1, "step": 2}])
REPLIES = st.dictionaries(
    st.text('ae[]{}",:1', max_size=3),
    st.lists(POINTS, min_size=1, max_size=3) | st.lists(POINTS | ODDITIES, max_size=3) | ODDITIES,
    max_size=3,
)


def outcome(read):
    try:
        return repr({name: series.points() for name, series in read().items()})
    except BadReply as error:
        return str(error)


@settings(derandomize=True, deadline=None)
@given(REPLIES, st.sampled_from(SEPARATORS), st.none() | st.integers(0, 80))
@example({"a": {"b": [{"step": 1, "value": 2}]}}, SEPARATORS[0], None)
@example({"a": [[{"step": 1, "value": 2}]]}, SEPARATORS[0], None)
@example({"a": [1, 2]}, SEPARATORS[0], None)
def test_both_ways_agree_on_any_reply_whole_or_cut_off(reply, separators, cut):
    body = json.dumps(reply, separators=separators).encode()[:cut]
    the_long_way = outcome(lambda: payloads.scalars(parse_json(body)))
    assert outcome(lambda: payloads.scalars_in(body)) == the_long_way


@pytest.mark.parametrize("separators", SEPARATORS)
def test_an_ordinary_reply_takes_the_short_cut(separators):
    reply = {"learning rate": [{"step": 0, "value": 3e-05}, {"step": 10, "value": -1}]}
    body = json.dumps(reply, separators=separators).encode()
    assert plain_columns(body) == {"learning rate": ([0, 10], [3e-05, -1.0])}
