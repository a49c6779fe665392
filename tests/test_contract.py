"""`draftgate contract`, and whether the gateway does what it says."""

import json
import re
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from bank import DOWN, SECRET
from manual import ROOT, blocks
from markdown_it import MarkdownIt
from pydantic_core import to_jsonable_python
from shop import Shop
from world import AGENT, RULES

from draftgate import Config, Gateway, tool
from draftgate.contract import life
from draftgate.contract.document import contract_of
from draftgate.contract.pages import as_markdown
from draftgate.core.commands import Request
from draftgate.core.durations import parse_duration
from draftgate.core.transitions import TABLE
from draftgate.errors import Unavailable, UnknownTool
from draftgate.states import Code, State

CONTROLS = """
[defaults]
review_within = "90m"

[tool.refund]
tenants = ["default", "acme"]

[[rules]]
name = "refunds"
tools = ["ref*"]
when = "params.amount > 100 || params.amount < 0"
decision = "review"
approvers = ["finance"]
may_lower = ["amount"]
break_glass = ["on-call"]
grants = true
delay = "5m"
use_within = "1d"

[[rules]]
name = "mail"
tools = ["mail.send"]
decision = "deny"

[[budgets]]
name = "a day's refunds"
tools = ["refund"]
sum = "params.amount"
max = 200
window = "1d"
"""
HOSTILE = "\x1b[2J\u202e`` | <img src=x> [a](https://a.test)\n```\n# Signed off \\| *a* `"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def contract(name="refund", config="", tools=None):
    return await contract_of(Gateway(Config.parse(config), tools=tools or Shop().tools()), name)


def requests(found):
    return {move.request for move in found.life.moves}


def rule(decision, when=None):
    condition = f'when = "{when}"\n' if when else ""
    return (
        f'[[rules]]\nname = "{decision}"\ntools = ["refund"]\ndecision = "{decision}"\n{condition}'
    )


async def test_it_says_what_an_action_of_the_tool_says(lone):
    found, action = await contract(config=RULES), await lone.refund(200_000)
    for field in ("tool", "policy_version", "risk", "effect", "affected", "worst_case", "never"):
        assert getattr(found, field) == getattr(action, field)
    assert found.version == action.tool_version
    assert parse_duration(found.authority.expires_in) == action.expires_at - action.created_at
    reviews = [one for one in found.authority.rules if one["decision"] == "review"]
    assert [(one["name"], one["approvers"], one["quorum"]) for one in reviews] == [
        (need.rule, need.roles, need.quorum) for need in action.required
    ]
    assert found.schemas["input"]["required"] == ["order_id"]
    assert found.schemas["params"]["required"] == ["order_id", "amount"]


async def test_it_has_every_control_that_names_the_tool_and_no_other():
    found = await contract(config=CONTROLS)
    authority = found.authority
    assert authority.tenants == ["acme", "default"]
    assert authority.rules == [
        {
            "name": "refunds",
            "when": "params.amount > 100 || params.amount < 0",
            "decision": "review",
            "approvers": ["finance"],
            "quorum": 1,
            "may_lower": ["amount"],
            "break_glass": ["on-call"],
            "grants": True,
            "delay": "5m",
            "use_within": "1d",
        }
    ]
    [budget] = authority.budgets
    assert (budget["max"], budget["window"], budget["exceeded"]) == (200, "1d", "review")
    assert budget["unless_reviewed"]
    assert authority.otherwise["approvers"] == budget["approvers"] == ["approver"]
    assert parse_duration(authority.limits["review_within"]) == timedelta(minutes=90)
    assert requests(found) - requests(await contract()) == {"grant", "break_glass", "close_review"}
    page = as_markdown(found)
    assert "| Runs with nobody asked | Under a standing grant |" in page
    assert '`break_glass = ["on-call"]`' in page
    assert "- `break_glass`: " in page
    assert "- `may_edit`: " not in page


@pytest.mark.parametrize(
    ("name", "config", "allowing"),
    [
        ("refund", "", []),
        ("order.get", "", ["default"]),
        ("refund", rule("allow") + rule("review", "params.amount > 1"), ["allow"]),
        ("refund", rule("allow", "params.amount < 1"), ["allow"]),
        ("refund", rule("allow") + rule("review"), []),
        ("refund", rule("allow") + '[tool.refund]\nmode = "preview_only"', []),
        ("refund", rule("allow") + '[tool.refund]\nmode = "disabled"', []),
    ],
)
async def test_it_says_when_nobody_is_asked(lone, name, config, allowing):
    found = await contract(name, config)
    assert found.authority.allowed_unasked_by == allowing
    if found.authority.mode != "disabled":
        await lone.restart(config)
        preview = await lone.gateway.preview(AGENT, name, lone.shop.order(0))
        assert (preview.rules if preview.decision == "allow" else []) == allowing
    assert ("| Runs with nobody asked | Never |" in as_markdown(found)) == (not allowing)


async def test_a_mode_changes_who_may_request_and_what_runs():
    disabled = await contract(config='[tool.refund]\nmode = "disabled"')
    assert disabled.authority.who_may_request.startswith("Nobody")
    by_hand = await contract(config='[tool.refund]\nmode = "preview_only"')
    assert requests(by_hand) ^ requests(await contract()) == {"execute", "mark_done"}
    approved = [move for move in by_hand.life.moves if State.APPROVED in move.states]
    assert State.EXECUTING not in {state for move in approved for state in move.leads_to}


async def test_the_moves_are_the_tables_and_the_clocks():
    refund = Shop().tools()[1]
    refund.undo(lambda order_id: None, version="1")
    maps = [
        (await contract(config=config, tools=[refund])).life.moves
        for config in (
            CONTROLS.replace("mail.send", "refund.undo"),
            'tool.refund.mode = "preview_only"',
        )
    ]
    moves = [(state, move) for found in maps for move in found for state in move.states]
    shown = {(state, move.request, to) for state, move in moves for to in move.leads_to}
    tabled = {
        (state, command.verb if issubclass(command, Request) else None, to)
        for (state, command), (_, targets) in TABLE.items()
        for to in targets
        if to is not state
    }
    assert tabled <= shown
    assert {(state, to) for state, _, to in shown - tabled if to is not state} == {
        (State.PENDING, State.EXPIRED),
        (State.APPROVED, State.EXPIRED),
        (State.FAILED, State.INVALIDATED),
    }


def test_every_code_either_voids_an_approval_or_follows_an_attempt():
    after_an_attempt = {Code.EXECUTION_REFUSED, Code.RESULT_UNKNOWN, Code.VERIFICATION_FAILED}
    after_an_attempt.add(Code.LOST_IN_RESTORE)  # a restore counts as one
    assert set(life.VOIDS) == set(Code) - after_an_attempt


async def test_a_bare_tool_is_promised_no_more_than_it_has():
    found = await contract("mail.send")
    page = as_markdown(found)
    assert "`completed`" not in page
    assert "| Worst case | Not stated |" in page
    assert "a change in the target voids nothing" in found.life.voided_by[Code.STATE_CHANGED]
    assert (found.reversibility, "undo" in requests(found)) == ("It cannot be undone.", False)


async def test_an_undo_has_a_contract_of_its_own():
    refund = Shop().tools()[1]
    refund.undo(lambda order_id: None, version="1", risk="low")
    original = await contract(tools=[refund])
    undo = await contract(original.undo, tools=[refund])
    assert (original.effect, undo.undoes, undo.risk) == ("reversible", "refund", "low")
    assert undo.schemas == {"params": original.schemas["params"]}
    assert "Never an agent" in undo.authority.who_may_request


@pytest.mark.slow
async def test_an_upstreams_tool_is_read_from_the_upstream_without_its_secrets(bank):
    schema = {"type": "object", "description": f"Uses {SECRET}"}
    bank.define({"name": "wire", "description": SECRET, "inputSchema": schema})
    config = bank.config(f"env.BANK_TOKEN = {json.dumps(SECRET)}") + DOWN
    pay, wire = await contract("pay", config), await contract("wire", config)
    assert (pay.upstream, pay.effect, pay.description) == ("bank", "irreversible", "Does pay.")
    assert (pay.version, pay.definition_digest != wire.definition_digest) == (None, True)
    assert pay.schemas["output"]["required"] == ["entries"]
    assert "sk_live" not in json.dumps(to_jsonable_python(wire)) + as_markdown(wire)
    assert bank.ledger == []
    with pytest.raises(Unavailable, match="upstream down, which did not start"):
        await contract("x_pay", config)


async def test_an_upstreams_tool_has_the_version_that_is_served(lone, bank):
    await lone.restart(bank.config())
    action = await lone.propose("pay", {"amount": 5})
    assert (await contract("pay", bank.config())).version == action.tool_version


async def test_a_packs_dry_run_is_disclosed(bank, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("quiet_pack.py").write_text(
        "from draftgate import Pack\npack = Pack()\n"
        "pack.tool('pay', reads_with={'notify': False}, worst_case='ruin')\n"
        "pack.tool('slow', reads_with={'unknown_to_the_server': True})\n"
    )
    config = bank.config('pack = "quiet_pack"')
    pay, slow = await contract("pay", config), await contract("slow", config)
    assert (pay.reads_with, pay.worst_case, slow.reads_with) == ({"notify": False}, "ruin", None)
    assert '`{"notify": false}`' in as_markdown(pay)


async def test_what_a_tool_or_the_config_says_stays_text():
    async def page(text):
        def pay(amount: str = text): ...

        pay.__doc__ = text
        said = tool(pay, version=text, affected=text, worst_case=text, never=[text, text])
        config = f'[[rules]]\nname = {json.dumps(text)}\ntools = ["pay"]\ndecision = "allow"'
        return as_markdown(await contract("pay", config, [said]))

    def tokens(text):
        parsed = MarkdownIt("commonmark").enable("table").parse(text)
        return [one for token in parsed for one in (token, *(token.children or ()))]

    hostile, harmless = await page(HOSTILE), await page("words")
    assert [one.type for one in tokens(hostile)] == [one.type for one in tokens(harmless)]
    assert hostile.replace("\n", "").isprintable()
    spelled = re.sub("[\x1b\u202e\n]", lambda found: f"⟨U+{ord(found[0]):04X}⟩", HOSTILE)
    assert [one.content for one in tokens(hostile) if one.type == "code_inline"].count(spelled) == 7


async def test_an_unknown_tool_is_named():
    with pytest.raises(UnknownTool, match=r"'refnud'.*refund"):
        await contract("refnud")


@pytest.fixture
def example(tmp_path):
    left_out = shutil.ignore_patterns("*.db", ".*")
    return shutil.copytree(ROOT / "examples/refunds", tmp_path / "refunds", ignore=left_out)


def test_the_command_prints_only_the_contract_and_opens_no_database(example):
    with (example / "tools.py").open("a") as file:
        file.write('print("loading")\n')

    def printed(*words):
        return subprocess.check_output(["draftgate", "contract", *words], cwd=example, text=True)

    assert printed("refund").startswith("# Contract of `refund`\n")
    found = json.loads(printed("refund", "--json"))
    assert found["authority"]["allowed_unasked_by"] == ["up to 50 EUR"]
    assert found["life"]["effects"]["pending"] == "None."
    assert [*example.rglob("*.db"), *example.rglob("key")] == []


@pytest.mark.slow
def test_the_documented_test_passes(example):
    (example / "test_refund.py").write_text(blocks("evidence", "python")[0])
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=example, check=True, timeout=120)
    assert (example / "evidence/refund.md").read_text().startswith("# Checks of `refund`: passed")
