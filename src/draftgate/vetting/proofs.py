"""Proving that conditions cannot give certain answers for one and the same call.

It follows `&&`, `||`, `!` and `?:`, and comparisons with constants. Anything else is a value of
which nothing is known, except that it is the same wherever it is written alike. So "impossible"
is a proof, and "possible" only means that none was found.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from draftgate.core.drafts import ToolSpec
from draftgate.core.people import Principal
from draftgate.vetting.domains import ORDERINGS, Domain, Test, is_exact, of_parameter
from draftgate.vetting.syntax import Node, parse

Claim = tuple[str | None, bool]
"""A rule's `when`, and the answer that it gives. A condition that errors gives neither."""

_MOST_STEPS = 20_000
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}


class _Fact(NamedTuple):
    term: Node
    test: Test


_Goal = tuple[Node, bool]
_Way = Sequence[_Goal | _Fact]


class Prover(NamedTuple):
    """For the calls of one tool in some tenants and, if one is given, by one requester."""

    tool: ToolSpec
    tenants: Collection[str]
    requester: Principal | None = None

    def may_hold(self, *claims: Claim) -> bool:
        goals = [(parse(when or "true"), answer) for when, answer in claims]
        branches: list[tuple[_Way, dict[Node, list[Test]]]] = [(goals, {})]
        for _ in range(_MOST_STEPS):
            if not branches:
                return False
            left, known = branches.pop()
            if not left:
                return True
            first, *rest = left
            if isinstance(first, _Fact):
                tests = [*known.get(first.term, ()), first.test]
                if self._domain(first.term).admits(tests):
                    branches.append((rest, known | {first.term: tests}))
            elif len(ways := list(self._ways(*first))) == 1:
                branches.append(([*ways[0], *rest], known))
            else:
                branches += (([*way, *rest], known) for way in ways)
        return True

    def _ways(self, node: Node, answer: bool) -> Iterator[_Way]:
        """Each set of things that would make it give this answer."""
        function, parts = node.value if node.kind == "call" else "", node.parts
        sign = function.strip("_")
        if function == "!_":
            yield [(parts[0], not answer)]
        elif function == "_!=_":
            yield [(node._replace(value="_==_"), not answer)]
        elif function == ("_&&_" if answer else "_||_"):
            yield [(part, answer) for part in parts]
        elif function in ("_&&_", "_||_"):
            yield from ([(part, answer)] for part in parts)
        elif function == "_?_:_":
            yield [(parts[0], True), (parts[1], answer)]
            yield [(parts[0], False), (parts[2], answer)]
        elif function == "@in" and (items := self._items(parts[1])) is not None:
            goals = [(Node("call", "_==_", (parts[0], item)), answer) for item in items]
            yield from ([goal] for goal in goals) if answer else [goals]
        elif sign in _MIRRORED:
            yield [_comparison(node, sign, answer)]
        else:
            yield [_is(node, answer)]

    def _items(self, node: Node) -> Sequence[Node] | None:
        if self.requester and node.path == ("requester", "roles"):
            return [Node("text", role) for role in self.requester.roles]
        # CEL's `in` and `==` may differ on values that are not plain.
        is_plain = node.kind == "list" and all(map(_is_constant, node.parts))
        return node.parts if is_plain else None

    def _domain(self, term: Node) -> Domain:
        match term.path:
            case None if _is_constant(term):
                return Domain([term.value])
            case None if term.kind == "call" and term.value == "size":
                return Domain(is_whole=True, bounds=(Test(">=", 0, True),))
            case None:
                return Domain(may_be_nan=True)  # input holds none, but arithmetic can make one
            case ("tool",):
                return Domain([self.tool.name])
            case ("tenant",):
                return Domain([*self.tenants])
            case ("requester", "name") if self.requester:
                return Domain([self.requester.name])
            case ("params", *names):
                return of_parameter(tuple(names), self.tool.params_schema)
        return Domain()


def _comparison(node: Node, sign: str, answer: bool) -> _Fact:
    left, right = node.parts
    for term, test, other in ((left, sign, right), (right, _MIRRORED[sign], left)):
        if _is_constant(other) and (sign not in ORDERINGS or other.kind == "number"):
            return _Fact(term, Test(test, other.value, answer))
    if sign in ("<=", ">=") and left.path and right.path:  # neither is NaN
        sign, answer = _MIRRORED[sign[0]], not answer
    if sign == "<":
        sign, left, right = ">", right, left
    return _is(Node("call", f"_{sign}_", (left, right)), answer)


def _is(node: Node, value: Any) -> _Fact:
    return _Fact(node, Test("==", value, True))


def _is_constant(node: Node) -> bool:
    return node.kind in ("null", "bool", "text") or (node.kind == "number" and is_exact(node.value))
