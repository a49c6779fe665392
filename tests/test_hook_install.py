"""`draftgate hook install` and `uninstall`, on settings as people save them."""

import json
import re
import tomllib

import pytest
from desktop import Desktop

from draftgate import Config
from draftgate.cli.hook.settings import Settings
from draftgate.errors import ConfigError

pytestmark = pytest.mark.slow

URL = ("--url", "http://127.0.0.1:0")
THEIRS = {"type": "command", "command": "notify-send hello"}
OURS = {"hooks": [{"type": "command", "command": "draftgate hook run"}]}


@pytest.fixture
def desktop(tmp_path, monkeypatch):
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    with Desktop(tmp_path, monkeypatch) as desktop:
        desktop.settings = tmp_path / ".claude/settings.json"
        yield desktop


def before_hook(file):
    [group] = json.loads(file.read_text())["hooks"]["PreToolUse"]
    return group["matcher"], *group["hooks"]


def test_one_command_sets_a_person_up_and_again_changes_nothing(desktop):
    desktop.configure('# Mine\n[agent_tools.Bash]\nrisk = "low"\n')
    install = ("hook", "install", "--free", "Skill", "--free", "mcp__docs__*", "--wait", 60)
    desktop.run(*install)
    config, (matcher, hook) = Config.load(desktop.config), before_hook(desktop.settings)
    assert "# Mine" in desktop.config.read_text() and "requester" in config.defaults.approvers
    assert config.agent_tools["Bash"].risk == "low"
    assert "Edit" in config.agent_tools and "Skill" not in config.agent_tools
    assert hook["onFailure"] == "block" and hook["timeout"] > 60
    tools = ("Bash", "Read", "ReadAndWipe", "Skill", "mcp__docs__find", "mcp__draftgate__refund")
    assert [tool for tool in tools if re.search(matcher, tool)] == ["Bash", "ReadAndWipe"]

    files = (desktop.config, desktop.settings, desktop.state / "agent.token")
    saved = [file.read_text() for file in files]
    assert saved[2].strip() not in saved[0] + saved[1]
    desktop.run(*install)
    assert [file.read_text() for file in files] == saved


def test_a_file_for_git_holds_no_path_of_this_machine(desktop, tmp_path):
    file, install = desktop.project / ".claude/settings.json", ("hook", "install", "--scope")
    (desktop.project / "draftgate.toml").touch()
    desktop.run(*install, "project")
    command = 'draftgate hook run --config "$CLAUDE_PROJECT_DIR"/draftgate.toml || exit 2'
    assert before_hook(file)[1]["command"] == command

    refused = desktop.run(*install, "project", "--config", tmp_path / "other.toml", status=1)
    assert "--scope local" in refused.stderr and not (tmp_path / "other.toml").exists()


def test_for_a_gateway_elsewhere_it_prints_the_config_and_keeps_no_token(desktop):
    done = desktop.run("hook", "install", "--scope", "local", *URL, DRAFTGATE_TOKEN="dg_secret")
    assert "Bash" in tomllib.loads(done.stdout)["agent_tools"] and not desktop.config.exists()
    assert "dg_secret" not in (desktop.project / ".claude/settings.local.json").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--free", "Bash(ls *)"), "not a tool's name"),
        (("--wait", "-1"), "wait must be"),
        (("--url", "https://me:secret@localhost"), "URL must look like"),
    ],
)
def test_bad_options_change_nothing(desktop, options, cause):
    assert cause in desktop.run("hook", "install", *options, status=1).stderr
    assert not desktop.settings.exists() and not desktop.config.exists()


def test_it_refuses_where_hooks_are_switched_off(desktop):
    desktop.settings.parent.mkdir()
    desktop.settings.write_text('{"disableAllHooks": true}')
    assert "disableAllHooks" in desktop.run("hook", "install", *URL, status=1).stderr


@pytest.mark.parametrize(("bom", "newline", "indent"), [("", "\n", 2), ("\ufeff", "\r\n", "\t")])
def test_uninstalling_gives_the_file_back_as_it_was(desktop, tmp_path, bom, newline, indent):
    values = {"model": "é", "hooks": {"PreToolUse": [{"hooks": [THEIRS]}], "Stop": []}, "env": {}}
    text = json.dumps(values, indent=indent, ensure_ascii=False) + "\n"
    (kept := tmp_path / "dotfile").write_bytes(
        saved := (bom + text.replace("\n", newline)).encode()
    )
    kept.chmod(0o640)
    desktop.settings.parent.mkdir()
    desktop.settings.symlink_to(kept)

    desktop.run("hook", "install", *URL)
    assert len(json.loads(kept.read_bytes())["hooks"]["PreToolUse"]) == 2
    desktop.run("hook", "uninstall")
    assert (kept.read_bytes(), kept.stat().st_mode & 0o777) == (saved, 0o640)


def test_earlier_hooks_are_replaced_where_they_stand(tmp_path):
    old = {"command": "'/my env/draftgate' hook run --wait=1"}
    groups = [{"hooks": [old, THEIRS]}, {"hooks": [THEIRS]}, {"hooks": [old]}]
    (file := tmp_path / "settings.json").write_text(json.dumps({"hooks": {"PreToolUse": groups}}))
    (settings := Settings(file)).set_hooks({"PreToolUse": OURS})
    assert settings.values["hooks"]["PreToolUse"] == [groups[1], OURS, groups[1]]


@pytest.mark.parametrize(
    "saved", [b"{,}", b"// mine\n{}", b"\xff", b"[]", b'{"hooks": {"A": 1}}', b'{"a": NaN}']
)
def test_a_file_that_cannot_be_read_is_refused_by_name(tmp_path, saved):
    (file := tmp_path / "settings.json").write_bytes(saved)
    with pytest.raises(ConfigError, match=r"settings\.json"):
        Settings(file)
