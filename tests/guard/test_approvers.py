"""Which people fill which places."""

from itertools import permutations

from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot.core.approvers import filled
from surefoot.core.asks import PersonApproval

ROLES = st.sampled_from(["hr", "security", "legal"])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(ROLES, min_size=1, max_size=4), st.lists(st.lists(ROLES, max_size=3), max_size=4))
def test_the_order_of_approvals_never_leaves_a_place_open_that_could_be_filled(places, people):
    best = max(
        sum(place in roles for place, roles in zip(places, order, strict=False))
        for order in permutations(people + [[]] * (len(places) - len(people)))
    )
    assert filled(places, [PersonApproval(by=str(number), roles=roles) for number, roles in enumerate(people)]) == best
