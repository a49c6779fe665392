"""What is proved impossible, CEL never does."""

from itertools import product
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from draftgate.core.conditions import Binder, ConditionError, Expression
from draftgate.vetting.proofs import Prover
from draftgate.vetting.syntax import parse, paths_in

SCHEMA = {
    "properties": {
        "n": {"type": "integer", "minimum": 0},
        "x": {"type": "number"},
        "kind": {"type": "string", "enum": ["a", "b"]},
        "maybe": {"anyOf": [{"type": "string", "enum": ["a", "b"]}, {"type": "null"}]},
        "flag": {"type": "boolean"},
    }
}
PROVER = Prover(SimpleNamespace(name="pay", params_schema=SCHEMA), ["default"])
CALLS = [
    Binder([Expression("[params, facts, tool, tenant]")]).bind(
        {
            "params": {"n": n, "x": x, "kind": kind, "maybe": maybe, "flag": flag},
            "facts": facts,
            "tool": "pay",
            "tenant": "default",
        }
    )
    for n, x, (kind, maybe), flag, facts in product(
        [0, 1, 2],
        [-1.0, 0.0, 1.0, 1.25],
        [("a", None), ("b", "a"), ("a", "b")],
        [True, False],
        [{}, {"v": 1}, {"v": 1.0}, {"v": True}, {"v": "a"}, {"v": None}],
    )
]
TERMS = [f"params.{name}" for name in SCHEMA["properties"]]
TERMS += ["facts.v", "facts['v']", "params.x / params.x", "size(params.kind)", "tool"]
CONSTANTS = ["-1", "0", "1", "1.0", "1u", "1.5", "2", "'a'", "'b'", "true", "false", "null"]


@st.composite
def conditions(draw):
    """Few terms to each, so that its parts bear on each other."""
    terms = st.sampled_from(draw(st.lists(st.sampled_from(TERMS), min_size=1, max_size=2)))
    constants = st.sampled_from(CONSTANTS)
    signs = st.sampled_from(["<", "<=", ">", ">=", "==", "!="])
    atoms = st.one_of(
        st.tuples(terms, signs, constants | terms).map(" ".join),
        st.tuples(constants, signs, terms).map(" ".join),
        st.builds("{} in [{}, {}]".format, terms, constants, constants),
        st.sampled_from(["params.flag", "has(facts.v)", "facts.v", "true"]),
    )
    condition = st.recursive(
        atoms,
        lambda part: st.one_of(
            st.builds("({} && {})".format, part, part),
            st.builds("({} || {})".format, part, part),
            st.builds("!({})".format, part),
            st.builds("({} ? {} : {})".format, part, part, part),
        ),
        max_leaves=4,
    )
    return draw(condition), draw(condition)


def answer(expression, call):
    try:
        return expression.holds(call)
    except ConditionError:
        return None


@pytest.mark.slow
@settings(max_examples=400)
@given(conditions())
def test_whatever_cel_answers_was_thought_possible(sources):
    expressions = [Expression(source) for source in sources]
    for answers in {tuple(answer(one, call) for one in expressions) for call in CALLS}:
        claims = [claim for claim in zip(sources, answers, strict=True) if claim[1] is not None]
        assert PROVER.may_hold(*claims), claims


@pytest.mark.parametrize(
    "source",
    [
        "false",
        "1 > 2",
        "params.x > 100 && params.x < 10",
        "params.n > 1 && 2 > params.n",
        "params.n < 0",
        "params.kind == 'a' && params['kind'] == 'b'",
        "!(params.kind in ['a', 'b'])",
        "params.flag && !params.flag",
        "size(params.kind) < 0",
        "tenant == 'acme'",
        "facts.a > facts.b && facts.b >= facts.a",
        "facts.v.startsWith('a') && !facts.v.startsWith('a')",
        "scope.exists(s, s == 'a') && !scope.exists(s, s == 'a')",
    ],
)
def test_what_is_never_true(source):
    assert not PROVER.may_hold((source, True))


@pytest.mark.parametrize(
    "source",
    [
        "params.x > 1 && params.x < 2",
        "!(params.maybe in ['a', 'b'])",
        "params.n / 2 == 0 && params.n / 2.0 != 0",
        "params.x > 9007199254740992.0 && params.x < 9007199254740995",
        "{'a': 1}[params.kind] == 1 && b'a' != b''",
    ],
)
def test_what_may_be_true(source):
    assert PROVER.may_hold((source, True))


def test_a_search_that_is_too_long_proves_nothing():
    choices = " && ".join(f"(facts.a{n} || facts.b{n})" for n in range(30))
    assert PROVER.may_hold((f"{choices} && facts.z && !facts.z", True))


def test_a_loops_variable_is_not_a_value_that_was_read():
    tree = parse("has(facts.a) && params.items.exists(tool, tool.price > params.most.n)")
    assert list(paths_in(tree)) == [("facts", "a"), ("params", "items"), ("params", "most", "n")]
