"""The tree, its proofs and its checkpoints, against the definitions and with no database."""

from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from draftgate.audit import merkle
from draftgate.audit.checkpoints import PublicKey, Signer, open_checkpoint
from draftgate.errors import Unproven

LEAVES = [merkle.leaf_hash(b"%d" % number) for number in range(40)]
SIGNER = Signer("log.example/default", bytes(32))


def hash_of(span):
    """RFC 9162's definition, word for word."""
    start, end = span
    if end - start == 1:
        return LEAVES[start]
    left = max(2**power for power in range(8) if 2**power < end - start)
    return merkle.node_hash(hash_of((start, start + left)), hash_of((start + left, end)))


def spoilt(proof):
    """Every proof that differs from this one in one place."""
    yield [*proof, LEAVES[-1]]
    for at in range(len(proof)):
        yield [*proof[:at], *proof[at + 1 :]]
        yield [*proof[:at], bytes(32), *proof[at + 1 :]]


def test_appending_gives_the_roots_of_the_definition():
    edge = merkle.Edge()
    assert edge.root.hex().startswith("e3b0c44298fc")
    for size, leaf in enumerate(LEAVES, 1):
        edge = merkle.Edge(edge.size, edge.peaks)
        edge.append(leaf)
        assert edge.root == hash_of((0, size))


def test_an_inclusion_proof_holds_for_its_own_leaf_and_place_alone():
    for index, size in combinations(range(20), 2):
        root, proof = hash_of((0, size)), merkle.inclusion_proof(hash_of, index, size)
        assert merkle.includes(root, size, index, LEAVES[index], proof)
        assert not merkle.includes(root, size, index, LEAVES[index + 1], proof)
        assert not merkle.includes(root, size, index + 1, LEAVES[index], proof)
        assert not any(
            merkle.includes(root, size, index, LEAVES[index], one) for one in spoilt(proof)
        )


def test_a_consistency_proof_holds_for_a_true_beginning_alone():
    for old, size in [*combinations(range(1, 20), 2), (7, 7)]:
        new, before = (hash_of((0, size)), size), hash_of((0, old))
        proof = merkle.consistency_proof(hash_of, old, size)
        assert merkle.extends(*new, before, old, proof)
        assert not merkle.extends(*new, bytes(32), old, proof)
        assert not any(merkle.extends(*new, before, old, one) for one in spoilt(proof))


@given(st.integers(1, 39).flatmap(lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1)))))
def test_any_leaves_in_rising_order_are_judged_each_as_it_comes(case):
    size, chosen = case
    prove, checker = merkle.rising_proofs(hash_of, size), merkle.Checker(hash_of((0, size)), size)
    hashes = 0
    for index in sorted(chosen):
        hashes += len(proof := prove(index))
        assert not checker.admits(index, LEAVES[-1], proof)
        assert checker.admits(index, LEAVES[index], proof)
        assert not checker.admits(index, LEAVES[index], proof)
    assert hashes < size


def test_a_checkpoint_opens_with_its_key_whoever_else_has_signed():
    note = SIGNER.sign(3, LEAVES[0])
    witness = Signer("witness.example", bytes(range(32))).sign(3, LEAVES[0]).splitlines()[-1]
    key = PublicKey.parse(str(SIGNER.public))
    for text in (note, f"{note}{witness}\n"):
        checkpoint = open_checkpoint(text, [key])
        assert (checkpoint.tenant, checkpoint.size, checkpoint.root) == ("default", 3, LEAVES[0])


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("\n3\n", "\n4\n", "is false"),
        ("\n\n", "\n", "not a signed note"),
        ("— l", "— m", "None of"),
    ],
)
def test_a_changed_checkpoint_does_not_open(old, new, fault):
    with pytest.raises(Unproven, match=fault):
        open_checkpoint(SIGNER.sign(3, LEAVES[0]).replace(old, new), [SIGNER.public])


def test_a_key_with_another_id_is_no_key():
    name, _, material = str(SIGNER.public).split("+", 2)
    with pytest.raises(Unproven, match="not a public key"):
        PublicKey.parse(f"{name}+00000000+{material}")
