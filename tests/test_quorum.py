from itertools import permutations, product

from hypothesis import given
from hypothesis import strategies as st

from draftgate.core.quorum import Requirement, count, unmet

FINANCE = Requirement("finance", ("finance",))
LEGAL = Requirement("legal", ("legal",))
OWN_LEGAL = Requirement("legal", ("legal",), distinct=True)
BOTH = ["finance", "legal"]


def test_one_vote_counts_towards_every_rule_that_its_person_fits():
    assert unmet([FINANCE, LEGAL], {"a": BOTH}, "clerk") == []


def test_a_distinct_rule_needs_a_person_of_its_own():
    assert len(unmet([FINANCE, OWN_LEGAL], {"a": BOTH}, "clerk")) == 1


def test_the_order_of_votes_does_not_matter():
    for votes in permutations([("a", BOTH), ("b", ["legal"])]):
        assert count([OWN_LEGAL, FINANCE], dict(votes), "clerk") == [["b"], ["a"]]


def test_the_requester_counts_only_where_a_rule_says_so():
    confirm = Requirement("confirm", ("requester",))
    assert unmet([FINANCE, confirm], {"clerk": BOTH}, "clerk") == [FINANCE]
    assert unmet([confirm], {"a": BOTH}, "clerk") == [confirm]


ROLES = st.frozensets(st.sampled_from("xyz"), min_size=1).map(tuple)


@given(
    st.lists(
        st.builds(Requirement, st.just("r"), ROLES, st.integers(1, 2), st.booleans()), max_size=3
    ),
    st.dictionaries(st.sampled_from("abcde"), ROLES),
)
def test_rules_are_met_exactly_when_some_sharing_of_the_votes_meets_them(required, voters):
    def meets(seats):
        """Each voter sits with one distinct rule, or (None) with all the others."""
        return all(
            need.quorum
            <= sum(
                seat == (index if need.distinct else None) and bool({*roles} & {*need.roles})
                for seat, roles in zip(seats, voters.values(), strict=True)
            )
            for index, need in enumerate(required)
        )

    seatings = product([None, *range(len(required))], repeat=len(voters))
    assert (not unmet(required, voters, "clerk")) == any(map(meets, seatings))
