"""The real Claude Code CLI, set up with what `draftgate mcp add` prints. The model is scripted."""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import contextmanager

import pytest
import tomlkit
from acceptance.harness import unique
from hooked import until
from proxied import request_about

from draftgate import Client
from draftgate.cli import background
from support.scripted_model import PATIENCE, ScriptedModel

OWNER = "owner"
TOOLS = "mcp__draftgate"
WRITE, WAIT = f"{TOOLS}__write_file", f"{TOOLS}__draftgate_wait"


class Account:
    """A home folder in which someone has followed the setup."""

    def __init__(self, home, outside):
        self.project = home / "project"
        self.project.mkdir()
        self.env = {
            "HOME": str(home),
            "LOGNAME": OWNER,
            "PATH": f"{outside.claude.parent}{os.pathsep}{os.environ['PATH']}",
            "ANTHROPIC_API_KEY": "not-a-key",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DO_NOT_TRACK": "1",
        }
        printed = self.run(
            "draftgate", "mcp", "add", "files", "--", *outside.filesystem(self.project)
        )
        with ScriptedModel() as model:  # even this command reaches for the API
            registering = shlex.split(re.search(r"claude mcp add .*", printed)[0])
            self.run(*registering, ANTHROPIC_BASE_URL=model.url)
        rules = re.search(r'^  \{\n +"permissions".*?^  \}', printed, re.MULTILINE | re.DOTALL)
        (home / ".claude").mkdir(exist_ok=True)
        (home / ".claude/settings.json").write_text(rules[0])
        [self.config] = home.rglob("draftgate.toml")
        self._token = self.run("draftgate", "token", "create", "--user", OWNER).strip()

    def run(self, *command, **env):
        return subprocess.check_output(command, cwd=self.project, env=self.env | env, text=True)

    def approver(self):
        return Client(background.find(self.config).url, self._token)

    @contextmanager
    def claude(self, *allowed, hold="50s"):
        """One run of the CLI, which finds no gateway and so has to start one."""
        settings = tomlkit.parse(self.config.read_text())
        settings.update(mcp={"hold": hold}, server={"port": 0})
        self.config.write_text(tomlkit.dumps(settings))
        with ScriptedModel() as model:
            process = subprocess.Popen(
                ["claude", "--print", "Go ahead.", "--allowedTools", *allowed],
                cwd=self.project,
                env={**self.env, "ANTHROPIC_BASE_URL": model.url},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                text=True,
            )
            try:
                model.hear()
                # The CLI keeps MCP tools back until the model looks for them.
                until(lambda: _search(model) == (False, WRITE + WAIT))
                yield model
                model.say("That is all.")
                assert process.communicate(timeout=PATIENCE)[0] == "That is all.\n"
            finally:
                process.kill()
                process.communicate()
                self.run("draftgate", "stop")


def _search(model):
    """It finds nothing while the gateway is still starting."""
    model.use("ToolSearch", query=f"select:{WRITE},{WAIT}")
    return model.result()


@pytest.fixture(scope="module")
def account(outside, tmp_path_factory):
    return Account(tmp_path_factory.mktemp("home"), outside)


@pytest.fixture
def file(account):
    return account.project / unique("notes")


async def test_an_approved_write_completes(account, file):
    with account.claude(TOOLS) as model, account.approver() as owner:
        model.use(WRITE, path=str(file), content="Hello\n")
        action = await request_about(owner, file.name)
        assert not file.exists()
        owner.approve(action)

        is_error, text = model.result()
        assert not is_error
        assert f"Successfully wrote to {file}" in text
        assert owner.get(action).state == "completed"
    assert file.read_text() == "Hello\n"


async def test_the_pending_text_leads_to_a_write_approved_later(account, file):
    with account.claude(TOOLS, hold="100ms") as model, account.approver() as owner:
        model.use(WRITE, path=str(file), content="Hello\n")
        _, pending = model.result()
        action = await request_about(owner, file.name)
        assert all(word in pending for word in ("draftgate_wait", action.id, action.url))
        assert not file.exists()

        model.use(WAIT, action_id=action.id)
        assert "draftgate_wait" in model.result()[1]
        owner.approve(action, wait=30)

        model.use(WAIT, action_id=action.id)
        is_error, text = model.result()
        assert not is_error
        assert f"Successfully wrote to {file}" in text
    assert file.read_text() == "Hello\n"


async def test_a_rejection_reaches_the_model_with_its_note(account, file):
    with account.claude(TOOLS) as model, account.approver() as owner:
        model.use(WRITE, path=str(file), content="Hello\n")
        owner.reject(await request_about(owner, file.name), note="Put it in the wiki")

        is_error, text = model.result()
        assert is_error
        assert "Put it in the wiki" in text
    assert not file.exists()


def test_the_printed_rules_stop_the_ordinary_tools(account, file):
    file.write_text("Anyone may read this\n")
    token_file = account.config.parent / ".draftgate/agent.token"
    token = token_file.read_text().strip()
    with account.claude("Bash", "Read", "Write") as model:

        def attempt(tool, **arguments):
            model.use(tool, **arguments)
            return model.result()

        assert "Anyone" in attempt("Bash", command=f"cat {file}")[1]
        assert "Anyone" in attempt("Read", file_path=str(file))[1]
        for is_error, text in [
            attempt("Bash", command=f"draftgate token create --user {OWNER}"),
            attempt("Bash", command=f"{shutil.which('draftgate')} token create --user {OWNER}"),
            attempt("Bash", command=f"python -m draftgate.cli token create --user {OWNER}"),
            attempt("Bash", command=f"cat {token_file}"),
            attempt("Bash", command=f"echo '# changed' >> {account.config}"),
            attempt("Read", file_path=str(token_file)),
            attempt("Write", file_path=str(token_file.with_name("secrets.toml")), content=""),
        ]:
            assert is_error, text
            assert re.search("denied|deny rule", text)
            assert token not in text
    assert "# changed" not in account.config.read_text()
