"""Every check of `draftgate.testing` fails when it should, and says why."""

import json
import random
import time
from itertools import count
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import Field

from draftgate import Call, Draft, Mismatch, Proposal, Refused, tool
from draftgate.core import calls, requests, transitions
from draftgate.core.commands import Reject
from draftgate.states import State
from draftgate.testing import CheckFailed, check_tool, checks

REAL_PAUSE = checks.REAL_PAUSE


class Till:
    """A sound tool, until a test replaces one of its parts."""

    def __init__(self, report):
        self.rows, self.report, self.input = [], report, {"amount": 5}
        self.count = lambda: len(self.rows)
        self.draft = lambda amount, proposal: {}
        self.write = self.rows.append
        self.verify = lambda key: key in self.rows

        @tool(version="1")
        def pay(amount: int, call: Call, reference: str = ""):
            self.write(call.idempotency_key)

        @pay.draft
        def draft_pay(amount: int, proposal: Proposal):
            return Draft(**{"params": {"amount": amount}} | (self.draft(amount, proposal) or {}))

        pay.verify(lambda call: self.verify(call.idempotency_key))
        self.tool = pay

    def check(self):
        return check_tool(self.tool, self.input, count=self.count, report=self.report)

    def fails(self, check, words):
        with pytest.raises(CheckFailed, match=f"pay failed the check {check}.*{words}") as failed:
            self.check()
        written = json.loads(self.report.read_text())
        self.results = {finding["check"]: finding["result"] for finding in written["findings"]}
        assert (written["passed"], self.results[check]) == (False, "failed")
        return failed.value


@pytest.fixture
def till(tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "REAL_PAUSE", 0)
    return Till(tmp_path / "pay.json")


def raising(error):
    def step(*_):
        raise error

    return step


# The draft step


def test_what_need_not_stay_the_same_may_vary(till):
    till.draft = lambda *_: {"summary": str(uuid4()), "facts": {"at": time.time()}}
    assert till.check().passed


def test_a_draft_step_that_writes(till):
    till.draft = lambda *_: till.rows.append("hold")
    till.fails("preview", r"moved by \+1 during a preview\. The draft step must only read")
    assert till.rows == ["hold"]
    assert [*till.results.values()] == ["failed", *["not run"] * 8]


def test_a_draft_step_whose_second_write_reverses_its_first(till):
    till.draft = lambda *_: till.rows.clear() if till.rows else till.rows.append("hold")
    till.fails("preview", "during a preview")


@pytest.mark.parametrize("check", ["same_draft", "no_approval", "expiry", "rejection"])
def test_a_draft_step_that_writes_only_in_one_run(till, check):
    run = check.replace("_", "-")
    till.draft = lambda _, proposal: till.rows.append("hold") if proposal.run_id == run else None
    till.fails(check, r"moved by \+\d.*The draft step must only read")


def test_a_draft_step_that_writes_only_for_other_input(till):
    till.draft = lambda amount, _: till.rows.append("hold") if amount != 5 else None
    till.fails("changed_parameters", "for changed parameters")


def test_a_draft_step_that_ignores_its_input(till):
    till.draft = lambda *_: {"params": {"amount": 5}}
    till.fails("changed_parameters", "No other input")


@pytest.mark.parametrize(
    ("place", "part"),
    [
        ("params.reference", lambda n: {"params": {"amount": 5, "reference": str(uuid4())}}),
        ("state.read_at", lambda n: {"state": {"read_at": time.time_ns()}}),
        ("scope", lambda n: {"scope": [f"batch:{n // 10}"]}),
        ("sends_to", lambda n: {"sends_to": [random.Random(n).choice(["north", "south"])]}),
    ],
)
def test_a_draft_that_varies(till, place, part):
    numbers = count()
    till.draft = lambda *_: part(next(numbers))
    till.fails("same_draft", f"not deterministic: {place} was .*, and then ")
    assert till.rows == []


def test_a_draft_that_reads_the_clock_in_whole_seconds(till, monkeypatch):
    monkeypatch.setattr(checks, "REAL_PAUSE", REAL_PAUSE)
    monkeypatch.setattr(checks, "DRAFTS", 2)
    till.draft = lambda *_: {"state": {"at": int(time.time())}}
    till.fails("same_draft", r"state\.at was .*Proposal\.time")


def test_a_bare_tool_with_a_random_default(till):
    @tool(version="1")
    def pay(amount: int, reference: Annotated[UUID, Field(default_factory=uuid4)]):
        till.rows.append(reference)

    till.tool = pay
    till.fails("same_draft", r"params\.reference was .*escape a rejection")


def test_a_sample_that_the_tool_does_not_take(till):
    till.input = {"amuont": 5}
    till.fails("preview", r"invalid_input\..*input\.amuont")
    till.input, till.draft = {"amount": 5}, raising(Refused("The till is shut."))
    till.fails("preview", r"draft_refused\. The till is shut")


# The write


def test_a_tool_that_writes_twice(till):
    till.write = lambda key: till.rows.extend([key, key])
    till.fails("one_approval", r"by \+2, not \+1")


def test_a_tool_that_writes_again_after_it_has_returned(till):
    queued = []

    def count_then_flush():
        counted = len(till.rows)
        till.rows.extend(queued)
        queued.clear()
        return counted

    till.write = lambda key: (till.rows.append(key), queued.append(key))
    till.count = count_then_flush
    till.fails("ten_replays", r"by \+1 more")


def test_a_tool_that_refuses(till):
    till.write = raising(Refused("No funds."))
    till.fails("one_approval", r"failed \(execution_refused\).*No funds")


@pytest.mark.parametrize(
    ("part", "check"), [("draft", "preview"), ("write", "one_approval"), ("count", "preview")]
)
def test_an_exceptions_text_reaches_the_test_and_not_the_report(till, part, check):
    setattr(till, part, raising(OSError("password=hunter2")))
    failure = till.fails(check, "raised OSError")
    assert "hunter2" in str(failure.__cause__)
    assert "hunter2" not in till.report.read_text()


# The verify step


def test_a_verify_step_that_always_finds_something(till):
    till.verify = lambda key: {"ok": True}
    till.fails("verify_step", "an action that has not run")


def test_a_verify_step_that_cannot_say_absent_passes_with_a_remark(till):
    till.verify = lambda key: till.rows[0] == key
    assert "a lost write may need a person" in till.check().markdown()


def test_a_verify_step_that_writes(till):
    till.verify = till.rows.append
    till.fails("verify_step", "The verify step must only read")


def test_a_verify_step_that_never_finds_anything(till):
    till.verify = lambda key: None
    till.fails("one_approval", "the target does not show it")


def test_a_verify_step_that_finds_the_wrong_effect(till):
    till.verify = raising(Mismatch())
    till.fails("one_approval", "verification_failed")


# The count


def test_a_count_that_never_moves_proves_nothing(till):
    till.count = lambda: 0
    till.fails("one_approval", "the count did not move")
    assert set(till.results.values()) == {"inconclusive", "failed", "not run"}


def test_a_count_that_moves_by_itself(till):
    till.count = count().__next__
    till.fails("preview", "from 0 to 1 before the tool was used")


def test_a_count_that_is_no_number(till):
    till.count = lambda: till.rows
    till.fails("preview", "a whole number, and not a list")


# The gateway, with one guard taken out


def test_a_gateway_that_lets_the_requester_approve(till, monkeypatch):
    monkeypatch.setattr("draftgate.core.quorum.Requirement.fits", lambda *_: True)
    till.fails("no_approval", "The requester's approval got approved")


def test_a_gateway_that_forgets_expiry(till, monkeypatch):
    monkeypatch.setattr(transitions, "_judge", lambda action, now: (action, []))
    till.fails("expiry", "not approval_expired")


def test_a_gateway_that_compares_no_input(till, monkeypatch):
    monkeypatch.setattr(calls, "differences", lambda *_: [])
    till.fails("changed_parameters", "not approval_mismatch")


def test_a_gateway_that_ignores_a_rejection(till, monkeypatch):
    monkeypatch.setitem(transitions.TABLE, (State.PENDING, Reject), (requests.execute, set()))
    till.fails("rejection", "not approval_denied")


def test_a_gateway_that_forgets_a_call(till, monkeypatch):
    monkeypatch.setattr(calls, "still_answers", lambda *_: False)
    till.fails("ten_replays", "approval_required")
