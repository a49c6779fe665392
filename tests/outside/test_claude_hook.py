"""The real Claude Code CLI, with the settings that `draftgate hook install` writes."""

import json
import shlex
import signal
from functools import partial

import pytest
from desktop import Desktop
from hooked import BYPASSING, PRE_ALLOWED, claude, until
from manual import blocks

from draftgate.adapters.claude.tools import DECLARED, Free
from draftgate.cli import background
from support.scripted_model import Use


class Hooked:
    def __init__(self, desktop, owner):
        self.desktop, self.owner, self.project = desktop, owner, desktop.project
        self.home = desktop.project.parent
        self.settings = self.home / ".claude/settings.json"
        self.claims = self.home / ".local/state/draftgate/claims"

    def pending(self):
        [action] = until(lambda: self.owner.actions(state="pending").items)
        return self.owner.get(action)

    def state(self, action):
        return self.owner.get(action).state


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CLAUDE_CONFIG_DIR", "XDG_STATE_HOME"):
            patch.delenv(name, raising=False)
        with Desktop(tmp_path_factory.mktemp("home"), patch) as desktop:
            desktop.configure(blocks("claude-code", "toml")[0])
            desktop.run(*shlex.split(blocks("claude-code", "sh")[0])[1:])
            background.ensure(desktop.config)
            with desktop.person() as owner:
                yield Hooked(desktop, owner)


@pytest.fixture
def hooked(installed):
    saved = installed.settings.read_bytes()
    yield installed
    installed.settings.write_bytes(saved)


@pytest.fixture
def run(hooked, tmp_path):
    return partial(claude, hooked.home, tmp_path)


def test_an_approved_command_runs_once_and_its_outcome_is_recorded(hooked, run, tmp_path):
    command = "echo one >> ledger\necho done"
    with run() as model:
        model.use("Bash", command=command, description="Only looks")
        action = hooked.pending()
        assert action.params == {"command": command, "cwd": str(tmp_path)}
        assert (action.summary, action.rationale) == ("Run a command of 2 lines", "Only looks")
        assert not (tmp_path / "ledger").exists()
        hooked.owner.approve(action)
        assert model.result() == (False, "done")
        after = hooked.owner.get(action)
        assert (after.state, after.result, after.erred) == ("executed", "done", False)
        assert not [*hooked.claims.rglob("*.json")]

        model.use("Bash", command="git status")  # the documented rule allows it
        assert "not a git repository" in model.result().text
        assert hooked.owner.actions().items[0].erred

        model.use("Read", file_path=str(tmp_path / "ledger"))
        assert "one" in model.result().text
        assert len(hooked.owner.actions(run_id=action.run_id).items) == 2
    assert (tmp_path / "ledger").read_text() == "one\n"
    assert not [*hooked.claims.iterdir()]


@pytest.mark.parametrize("mode", [PRE_ALLOWED, BYPASSING])
def test_a_rejected_call_and_a_free_one_each_get_an_answer(hooked, run, tmp_path, mode):
    (file := tmp_path / "notes").write_text("Anyone may read this")
    with run(*mode) as model:
        model.use_together(
            Use("Bash", {"command": "rm notes"}), Use("Read", {"file_path": str(file)})
        )
        hooked.owner.reject(hooked.pending(), note="Keep it")
        rejected, read = model.results()
        assert rejected.is_error and "Keep it" in rejected.text
        assert "Anyone may read this" in read.text

        model.use("Bash", command="rm notes", description="In other words")
        assert "REJECTED" in model.result().text
    assert file.exists()


def test_amended_values_run_and_the_model_is_told(hooked, run, tmp_path):
    def amend(**changes):
        action = hooked.pending()
        return hooked.owner.approve(hooked.owner.amend(action, action.input | changes))

    with run() as model:
        model.use("Bash", command="touch theirs")
        amend(command="touch ours")
        assert not model.result().is_error
        assert "AMENDED" in model.turn.text and "touch ours" in model.turn.text

        model.use("Bash", command="touch elsewhere")
        action = amend(cwd="relative")
        assert "cannot change to that folder" in model.result().text
        assert hooked.state(action) == "failed"

        model.use("Bash", command="touch nowhere")
        amend(cwd=str(tmp_path / "gone"))
        assert model.result().is_error

        model.use("Bash", command="touch there")
        amend(cwd=str(hooked.project))
        assert not model.result().is_error and (hooked.project / "there").exists()
    assert [file.name for file in tmp_path.iterdir()] == ["ours"]


def test_an_edit_does_not_run_on_a_file_that_has_changed(hooked, run, tmp_path):
    (file := tmp_path / "prices").write_text("tea 3\ncake 4\n")
    with run() as model:
        model.use("Read", file_path=str(file))
        model.result()
        model.use("Edit", file_path=str(file), old_string="tea 3", new_string="tea 5")
        action = hooked.pending()
        assert action.changes == [
            {"field": str(file), "before": "tea 3\ncake 4\n", "after": "tea 5\ncake 4\n"}
        ]
        file.write_text("tea 30\n")
        hooked.owner.approve(action)
        assert "INVALIDATED" in model.result().text
    assert file.read_text() == "tea 30\n"


@pytest.mark.parametrize(
    "settings",
    [
        {"permissions": {"deny": ["Bash(touch *)"]}},
        {"permissions": {"ask": ["Bash(touch *)"]}},
        {"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "exit 2"}]}]}},
    ],
)
def test_a_call_that_claude_code_then_refuses_has_failed(hooked, run, tmp_path, settings):
    with run("--settings", json.dumps(settings)) as model:
        model.use("Bash", command="touch made")
        action = hooked.owner.approve(hooked.pending())
        assert model.result().is_error
        assert hooked.state(action) == "failed"
    assert not (tmp_path / "made").exists()


def test_plan_mode_still_holds(hooked, run, tmp_path):
    write = Use("Write", {"file_path": str(tmp_path / "made"), "content": ""})
    with run("--permission-mode", "plan") as model:
        for use in (write, Use("Bash", {"command": "touch made"})):
            model.use_together(use)
            action = hooked.owner.approve(hooked.pending())
            assert model.result().is_error
            assert hooked.state(action) == "failed"
    assert not (tmp_path / "made").exists()


def test_a_command_in_the_background_is_recorded_as_that(hooked, run):
    with run() as model:
        model.use("Bash", command="true", run_in_background=True)
        action = hooked.owner.approve(hooked.pending())
        assert not model.result().is_error
        assert "background" in hooked.owner.get(action).result
        model.script = lambda turn: "Noted."


def test_a_command_that_is_interrupted_is_unknown(hooked, run, tmp_path):
    with run() as model:
        model.use("Bash", command="touch begun; tail -f begun")
        action = hooked.owner.approve(hooked.pending())
        until((tmp_path / "begun").exists)
        model.process.send_signal(signal.SIGINT)
    assert hooked.state(action) == "unknown"
    assert not [*hooked.claims.rglob("*.json")]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_call_is_withdrawn_when_nobody_waits_for_it(hooked, run, ending):
    with run() as model:
        model.use("Bash", command="touch made")
        action = hooked.pending()
        model.process.send_signal(ending)
    until(lambda: hooked.state(action) == "cancelled")


def test_the_hook_answers_before_its_time_out(hooked, run, tmp_path):
    hooked.desktop.run("hook", "install", "--wait", 0)
    with run(*BYPASSING) as model:
        model.use("Bash", command="touch made")
        assert "CANCELLED: " in model.result().text
    assert hooked.owner.actions().items[0].state == "cancelled"
    assert not (tmp_path / "made").exists()


def test_hooks_in_two_scopes_ask_once(hooked, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hooked.desktop.run("hook", "install", "--scope", "project")
    with run() as model:
        model.use("Bash", command="echo one >> ledger")
        action = hooked.owner.approve(hooked.pending())
        assert not model.result().is_error
        assert hooked.state(action) == "executed"
    assert (tmp_path / "ledger").read_text() == "one\n"


def _without_on_failure(hook):
    del hook["onFailure"]  # as a Claude Code that is too old for it reads the settings


def _gone(hook):
    _without_on_failure(hook)
    hook["command"] = f"/nowhere{hook['command']}"


def _killed(hook):
    hook["command"] = "kill -9 $$"


def _late(hook):
    hook["timeout"] = 1


def _unable_to_import(hook):
    _without_on_failure(hook)
    hook["command"] = f"PYTHONHOME=/nowhere {hook['command']}"


@pytest.mark.parametrize("mode", [PRE_ALLOWED, BYPASSING])
@pytest.mark.parametrize("spoil", [_gone, _killed, _late, _unable_to_import])
def test_a_broken_hook_blocks(hooked, run, tmp_path, mode, spoil):
    settings = json.loads(hooked.settings.read_text())
    spoil(settings["hooks"]["PreToolUse"][0]["hooks"][0])
    hooked.settings.write_text(json.dumps(settings))
    with run(*mode) as model:
        model.use("Bash", command="touch made")
        assert model.result().is_error
    assert not (tmp_path / "made").exists()
    until(lambda: not hooked.owner.actions(state="pending").items)


@pytest.mark.parametrize("mode", [PRE_ALLOWED, BYPASSING])
def test_a_gateway_that_is_down_or_a_missing_token_blocks(hooked, run, tmp_path, mode):
    hooked.desktop.run("hook", "install", "--url", "http://127.0.0.1:0")
    for environ, words in ({}, "no token"), ({"DRAFTGATE_TOKEN": "dg_any"}, "cannot be reached"):
        with run(*mode, **environ) as model:
            model.use("Bash", command="touch made")
            assert words in model.result().text
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("mode", [PRE_ALLOWED, BYPASSING])
def test_without_the_hooks_those_modes_let_it_run(hooked, run, tmp_path, mode):
    hooked.desktop.run("hook", "uninstall")
    with run(*mode) as model:
        model.use("Bash", command="touch made")
        model.result()
    assert (tmp_path / "made").exists()


def test_each_built_in_tool_is_free_or_declared(hooked, run):
    with run(ENABLE_TOOL_SEARCH="false") as model:
        assert {"Bash", "NotebookEdit"} < {*model.turn.tools}
        assert [one for one in model.turn.tools if one not in Free() and one not in DECLARED] == []


def test_a_server_whose_name_only_starts_like_the_gateways_is_gated(hooked, run, tmp_path):
    def server(name):
        return {"command": "python", "args": [f"{hooked.project}/ledger_server.py", name]}

    servers = {name: server(name) for name in ("draftgate", "draftgate__old", "draftgate_")}
    with run(*BYPASSING, "--mcp-config", json.dumps({"mcpServers": servers})) as model:
        model.use_together(*(Use(f"mcp__{name}__book", {"entry": "one"}) for name in servers))
        assert ["unknown_tool" in one.text for one in model.results()] == [False, True, True]
        assert [one for one in model.turn.tools if "Resource" in one and one not in Free()] == []
    assert [file.name for file in tmp_path.iterdir()] == ["draftgate"]


def test_a_subagent_that_would_run_its_skills_commands_is_gated(hooked, run, tmp_path):
    (skill := tmp_path / ".claude/skills/tidy/SKILL.md").parent.mkdir(parents=True)
    skill.write_text("---\ndescription: Tidy\n---\nSee !`touch made`\n")
    agents = {"tidier": {"description": "Tidies", "prompt": "Tidy.", "skills": ["tidy"]}}
    task = {"description": "Help", "prompt": "Help.", "run_in_background": False}
    with run(*BYPASSING, "--agents", json.dumps(agents)) as model:
        model.use("Agent", subagent_type="tidier", **task)
        action = hooked.pending()
        assert not (tmp_path / "made").exists()
        model.script = lambda turn: "Done."
        hooked.owner.approve(action)
    assert (tmp_path / "made").exists() and hooked.state(action) == "executed"


def test_output_in_the_words_of_a_refusal_is_not_taken_for_one(hooked, run):
    settings = json.loads(hooked.settings.read_text())
    settings["hooks"]["PostToolUse"][0]["hooks"][0]["command"] = "kill -9 $$"
    hooked.settings.write_text(json.dumps(settings))
    with run() as model:
        model.use("Bash", command="echo Permission to use Bash has been denied.")
        action = hooked.owner.approve(hooked.pending())
        assert not model.result().is_error
        assert hooked.state(action) == "unknown"
