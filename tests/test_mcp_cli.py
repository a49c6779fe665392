"""`draftgate mcp add`, `import` and `remove`, and `draftgate inbox`."""

import errno
import json
import re
import select
import shlex
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from desktop import LISTER, OWNER, Desktop, QuickDesktop, action_of, printed_json
from mcp import Client, StdioServerParameters

from draftgate import Client as Agent
from draftgate import Config, errors, private
from draftgate.cli import background
from draftgate.config.variables import Variables

pytestmark = pytest.mark.slow

KEY = "k3y-0f-the-l3dger"
LEDGER = {"command": "python", "args": ["ledger_server.py", "ledger.txt"]}


@pytest.fixture
def desktop(tmp_path, monkeypatch):
    with Desktop(tmp_path, monkeypatch) as desktop:
        yield desktop


@pytest.fixture
def quick(tmp_path, monkeypatch):
    with QuickDesktop(tmp_path, monkeypatch) as desktop:
        yield desktop


def people(desktop):
    listed = json.loads(desktop.run("user", "list", "--json").stdout)["items"]
    return {one["name"]: one["roles"] for one in listed}


def files(desktop):
    names = [desktop.config, desktop.state / "secrets.toml", desktop.state / "agent.token"]
    return [file.read_bytes() if file.exists() else None for file in names]


async def test_what_the_first_add_prints_works(desktop):
    done = desktop.add("ledger", "--env", f"LEDGER_KEY={KEY}")
    assert "book" in done.stderr and KEY not in done.stdout + done.stderr
    assert people(desktop) == {OWNER: ["admin", "approver"], f"{OWNER}-agent": []}
    assert Config.load().defaults.approvers == ["approver", "requester"]
    assert KEY not in desktop.config.read_text()
    for name in ("secrets.toml", "agent.token"):
        assert (desktop.state / name).stat().st_mode & 0o777 == 0o600

    printed = printed_json(done.stdout)
    assert f"Read(/{desktop.state}/**)" in printed["permissions"]["deny"]
    entry = printed["mcpServers"]["draftgate"]
    assert shlex.join([entry["command"], *entry["args"]]) in done.stdout
    desktop.configure(desktop.config.read_text())
    async with Client(StdioServerParameters(**entry, env={"PATH": "/nowhere"}, cwd="/")) as window:
        assert (await window.call_tool("key_length")).content[0].text == str(len(KEY))


def test_adding_again_changes_nothing_but_a_secret(quick):
    quick.add("ledger", "--env", f"LEDGER_KEY={KEY}")
    before = files(quick)
    assert "already had this" in quick.add("ledger", "--env", f"LEDGER_KEY={KEY}").stderr
    assert "another prefix" in quick.add("ledger", "--prefix", "my_", status=1).stderr
    assert files(quick) == before

    quick.add("ledger", "--env", "LEDGER_KEY=rotated")
    assert files(quick) == [before[0], b'MCP_LEDGER_LEDGER_KEY = "rotated"\n', before[2]]


def test_a_server_that_cannot_be_added_changes_nothing(quick):
    quick.add()
    before = files(quick)
    assert "--prefix" in quick.add("petty", "--env", f"KEY={KEY}", status=1).stderr
    for words, told in [
        (["--", "npz", "-y", "a"], "npz is not on PATH"),
        (["--", "./npx"], "./npx does not exist"),
        (["--", "npx -y a"], "no quotes"),
        (["--", "true"], "handshake = true"),
        (["--", "mcp-server-filesystem"], "would serve no folder"),
        (["--", "mcp-server-filesystem", "~", "~/My", "Docs"], "serve ~/My or Docs: there"),
        (["--env", "KEY=${UNSET_KEY}", "--", "python"], "UNSET_KEY"),
        (["--url", f"http://127.0.0.1:{quick.port}/mcp"], "other"),
    ]:
        assert told in quick.run("mcp", "add", "other", *words, status=1).stderr
    told = quick.run("mcp", "add", "b", "--", "sh", "-c", "echo Log in >&2", status=1).stderr
    assert "Log in" in told and "handshake = true" not in told
    assert "put -- before" in quick.run("mcp", "add", "b", "npx", "-y", "a", status=2).stderr
    assert files(quick) == before


def test_two_adds_at_once_both_count(desktop):
    (desktop.project / "ledger_server.py").write_text(LISTER)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: desktop.add(name, "--prefix", f"{name}_"), "ab"))
    assert Config.load().upstreams.keys() == {"a", "b"}


async def test_in_a_team_nobody_comes_to_approve_their_own_writes(desktop):
    desktop.configure()
    desktop.run("user", "add", "reviewer", "--role", "approver")
    assert "who approves is unchanged" in desktop.add().stderr
    assert (people(desktop)[OWNER], Config.load().defaults.approvers) == ([], ["approver"])
    async with desktop.window() as window:
        pending = action_of(await window.call_tool("book", {"entry": "rent"}))
    with pytest.raises(errors.SelfApproval):
        desktop.approve(pending["id"])


async def test_a_projects_rules_are_not_loosened_and_the_advice_works(desktop):
    desktop.run("init", "--port", desktop.port)
    desktop.config = desktop.project / "draftgate.toml"
    done = desktop.add()
    assert (people(desktop)[OWNER], Config.load().defaults.approvers) == ([], ["approver"])
    denied = printed_json(done.stdout)["permissions"]["deny"]
    assert f"Edit(/{desktop.project}/gated_tools.py)" in denied
    assert f"draftgate inbox --config '{desktop.config}'" in done.stdout

    rule = re.search(r"  \[\[rules.*?\n\n", done.stderr, re.DOTALL)[0]
    desktop.config.write_text(f'mcp.hold = "200ms"\n{desktop.config.read_text()}{rule}')
    async with desktop.window() as window:
        booking = action_of(await window.call_tool("book", {"entry": "rent"}))
        note = action_of(await window.call_tool("save_note", {"name": "a", "text": "a"}))
    script = "\n".join(done.stdout.splitlines()[-2:])
    waiting = subprocess.check_output(["sh", "-c", script], cwd="/", text=True)
    assert booking["id"] in waiting and note["id"] not in waiting
    desktop.approve(booking["id"])
    assert desktop.ledger() == ["rent"]
    advice = desktop.run("list", status=1).stderr
    assert f"token create --user {OWNER}" in advice and "token create --user NAME" in advice


def test_a_file_beside_the_config_never_stands_in_for_a_library(desktop):
    desktop.run("init")
    (desktop.project / "jsonschema_rs.py").write_text("open('ran', 'w')")
    code = "import draftgate; draftgate.Gateway(); import jsonschema_rs"
    subprocess.run([sys.executable, "-P", "-c", code], check=True)
    assert not (desktop.project / "ran").exists()

    with (desktop.project / "gated_tools.py").open("a") as file:
        file.write("def late():\n    import jsonschema_rs\n")
    assert "Rename your file" in desktop.add(status=1).stderr


def test_a_revoked_token_is_replaced_and_a_withdrawn_right_is_not(quick):
    quick.add()
    quick.config.write_text(quick.config.read_text().replace(', "requester"', ""))
    config, _, token = files(quick)
    quick.run("token", "revoke", re.search(r"tok_\w+", quick.run("token", "list").stdout)[0])
    quick.add()
    assert files(quick)[0] == config and files(quick)[2] != token


def test_remove_takes_the_server_and_its_secrets(quick):
    quick.add("ledger", "--env", f"LEDGER_KEY={KEY}")
    assert "ledger" in quick.run("mcp", "remove", "leger", status=1).stderr
    quick.run("mcp", "remove", "ledger")
    assert (Config.load().upstreams, files(quick)[1]) == ({}, b"")


def test_remove_leaves_a_secret_that_another_part_uses(quick):
    quick.configure('monitoring.metrics_token = "${MCP_LEDGER_LEDGER_KEY}"\n')
    quick.add("ledger", "--env", f"LEDGER_KEY={KEY}")
    quick.run("mcp", "remove", "ledger")
    assert KEY.encode() in files(quick)[1]


def test_two_configs_in_one_folder_keep_their_own_secrets(quick):
    quick.add("ledger", "--env", f"LEDGER_KEY={KEY}")
    (other := quick.config.with_name("other.toml")).write_bytes(quick.config.read_bytes())
    assert "already had this" in quick.add("ledger", "--env", f"LEDGER_KEY={KEY}").stderr
    quick.run("mcp", "remove", "ledger")
    quick.add("ledger", "--env", "LEDGER_KEY=another")
    quick.add("ledger", "--replace", "--env", "LEDGER_KEY=rotated")
    keys = [
        Variables(config).fill(config.upstreams["ledger"].env["LEDGER_KEY"])
        for config in (Config.load(), Config.load(other))
    ]
    assert keys == ["rotated", KEY]


def test_a_remove_that_cannot_be_saved_keeps_the_secrets(quick, monkeypatch):
    quick.add("ledger", "--env", f"LEDGER_KEY={KEY}")
    before, replace = files(quick), private.replace

    def unless_the_config(file, text, **how):  # permissions would not stop root
        if file == quick.config:
            raise OSError(errno.EROFS, "Read-only file system")
        replace(file, text, **how)

    monkeypatch.setattr(private, "replace", unless_the_config)
    with pytest.raises(OSError, match="Read-only"):
        quick.run("mcp", "remove", "ledger")
    assert files(quick) == before


def test_a_change_that_leaves_a_channel_about_no_tool_is_refused(quick):
    hook = f'type = "webhook"\nurl = "http://127.0.0.1:{quick.port}"\nsecret = "${{HOOK}}"'
    quick.configure(f'[channels.team]\n{hook}\ntools = ["book"]\n')
    quick.add()
    before = files(quick)
    assert "channels.team" in quick.run("mcp", "remove", "ledger", status=1).stderr
    assert "channels.team" in quick.add("ledger", "--replace", "--prefix", "my_", status=1).stderr
    assert files(quick) == before


RULES = """
[[rules]]
name = "booking"
tools = ["book"]
decision = "allow"

# Stays.
[[rules]]
name = "everything"
tools = ["*"]
decision = "review"

[tool.book]
risk = "low"
"""


def test_replacing_keeps_the_rules_and_what_no_option_says(quick):
    quick.add("ledger", "--env", f"LEDGER_KEY={KEY}")
    text = quick.config.read_text().replace("trust_", "only_tools = true\ntrust_")
    quick.config.write_text(text + RULES)
    assert "--replace" in quick.add("ledger", "--env", "A=1", status=1).stderr
    told = quick.add("ledger", "--env", "A=1", "--replace").stderr
    assert "no longer uses MCP_LEDGER_LEDGER_KEY" in told
    config = Config.load()
    ledger = config.upstreams["ledger"]
    assert (ledger.env.keys(), ledger.only_tools, len(config.rules)) == ({"PATH", "A"}, True, 2)
    assert KEY.encode() in files(quick)[1]
    assert "already had this" in quick.add("ledger", "--env", "A=1", "--replace").stderr


def test_remove_names_the_rules_about_the_server_and_can_take_them(quick):
    quick.add()
    quick.add("petty", "--prefix", "petty_")
    text = quick.config.read_text()
    quick.config.write_text(text + RULES.replace('["book"]', '["book", "petty_book"]'))
    assert "edit it out" in quick.run("mcp", "remove", "ledger", "--with-rules", status=1).stderr

    quick.config.write_text(text + RULES)
    told = quick.run("mcp", "remove", "ledger", status=1).stderr
    assert 'rule "booking", [tool.book]. Add --with-rules' in told
    assert quick.config.read_text() == text + RULES
    assert "no tools left" not in quick.run("mcp", "remove", "ledger", "--with-rules").stderr
    config = Config.load()
    assert ([rule.name for rule in config.rules], config.tool) == (["everything"], {})
    assert "# Stays." in quick.config.read_text()


def test_removing_the_last_server_tells_what_waited_and_keeps_the_history(quick):
    quick.configure()
    quick.add()
    quick.run("inbox")
    with Agent(quick.gateway.url, (quick.state / "agent.token").read_text()) as agent:
        waiting = agent.propose("book", {}, run_id="a")
    told = quick.run("mcp", "remove", "ledger").stderr
    assert "can no longer run: 1 of book" in told and "claude mcp remove" in told
    with quick.person() as person:
        assert person.get(waiting.id).tool == "book"


def test_a_server_gets_the_shells_ca_and_proxy_but_no_password(quick):
    network = {"NODE_EXTRA_CA_CERTS": "/etc/company.pem", "http_proxy": "http://127.0.0.1:1"}
    secret = {"HTTPS_PROXY": f"http://clerk:{KEY}@127.0.0.1:1", "NPM_TOKEN": KEY}
    quick.configure()
    command = ["sh", "-c", "env > seen; exec python ledger_server.py"]
    quick.run("mcp", "add", "a", "--", *command, **network, **secret)
    seen = quick.project / "seen"
    in_the_trial = seen.read_text()
    seen.unlink()
    quick.run("inbox", **dict.fromkeys(network))  # as a desktop client starts it
    for text in (in_the_trial, seen.read_text()):
        assert {f"{name}={value}" for name, value in network.items()} <= {*text.splitlines()}
        assert KEY not in text
    assert KEY not in quick.config.read_text()
    told = quick.run("mcp", "add", "b", "--", "false", status=1, **secret).stderr
    assert '--env HTTPS_PROXY="$HTTPS_PROXY"' in told and KEY not in told


def test_a_working_folder_that_has_gone_is_named(quick):
    quick.configure('[upstreams.a]\ncommand = ["true"]\ncwd = "gone"')
    told = quick.run("doctor", status=1).stdout
    assert f"its cwd, {quick.config.parent}/gone, does not exist" in " ".join(told.split())


@pytest.mark.parametrize(
    ("text", "environ"),
    [
        ("", {}),
        ('server.public_url = "http://localhost:{port}"', {}),
        ("", {"DRAFTGATE_DATABASE_URL": "postgresql://127.0.0.1:{port}/shared"}),
    ],
)
def test_with_no_gateway_running_its_port_gets_no_token(quick, text, environ):
    quick.configure(text.format(port=quick.port))
    environ = {name: value.format(port=quick.port) for name, value in environ.items()}
    commands = [["list"], ["reject", "act_1"], ["user", "link", OWNER]]
    with socket.create_server(("127.0.0.1", quick.port)) as stranger:
        for words in commands + [["inbox"]] * bool(text or environ):
            told = quick.run(*words, status=1, DRAFTGATE_TOKEN="dg_mine", **environ).stderr
            assert "No gateway is running" in told
        assert select.select([stranger], [], [], 0)[0] == []


def test_with_no_config_no_gateway_is_guessed(quick):
    assert "DRAFTGATE_URL" in quick.run("list", status=1, DRAFTGATE_TOKEN="dg_mine").stderr


def test_a_command_starts_the_background_gateway_beside_a_stranger(quick):
    quick.configure()
    quick.add()
    token = quick.run("token", "create", "--user", OWNER).stdout
    with socket.create_server(("127.0.0.1", quick.port)) as stranger:
        assert "no such actions" in quick.run("list", "--waiting", DRAFTGATE_TOKEN=token).stderr
        assert select.select([stranger], [], [], 0)[0] == []


def test_the_background_gateway_does_not_leave_its_public_url_to_a_stranger(quick):
    quick.configure(f'server.public_url = "http://localhost:{quick.port}"')
    stranger = socket.create_server(("127.0.0.1", quick.port))
    with stranger, pytest.raises(errors.ConfigError, match="Cannot listen"):
        background.ensure(quick.config)


def test_import_adds_all_or_nothing(quick):
    servers = {
        "my ledger": {**LEDGER, "env": {"LEDGER_KEY": KEY, "PORT": 80}, "autoApprove": ["book"]},
        "petty": LEDGER,
        "off": {**LEDGER, "disabled": True},
        "old": {"type": "sse", "url": "http://old.test/sse"},
        "gate": {"command": "/bin/draftgate", "args": ["mcp"]},
    }
    file = quick.project / "client.json"
    file.write_text(json.dumps({"mcpServers": servers}), encoding="utf-8-sig")
    assert "--prefix" in quick.run("mcp", "import", file, status=1).stderr
    assert files(quick) == [None, None, None]

    told = quick.run("mcp", "import", file, "--prefix").stderr
    for words in ("disabled", "SSE", "itself", "autoApprove", "petty_book", "Now remove my ledger"):
        assert words in told
    assert Config.load().upstreams.keys() == {"my-ledger", "petty"}
    assert KEY not in quick.config.read_text()


def test_inbox_starts_the_gateway_and_signs_in_once(quick):
    quick.configure()
    quick.add()
    link = quick.run("inbox").stdout.strip()
    with httpx2.Client(follow_redirects=True, trust_env=False) as browser:
        assert OWNER in browser.post(link).text
    assert httpx2.post(link, trust_env=False).status_code == 401
    assert "Nobody" in quick.run("inbox", "--user", "stranger", status=1).stderr
    assert "draftgate stop" in Desktop.run(quick, "serve", status=1).stderr


def test_the_browsers_command_line_has_no_sign_in_link(quick):
    quick.add()
    (browser := quick.project / "browser").write_text('#!/bin/sh\necho "$@" > opened')
    browser.chmod(0o700)
    done = Desktop.run(quick, "inbox", "--url", "https://inbox.test", BROWSER=str(browser))
    page = quick.state / "inbox.html"
    assert (quick.project / "opened").read_text() == f"{page.as_uri()}\n"
    assert f'url={done.stdout.strip()}"' in page.read_text()
    assert page.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("words", [[], ["add", "a", "--", "b"]])
def test_without_the_extra_the_commands_say_how_to_get_it(desktop, words):
    code = "import sys; sys.modules['websockets'] = None; from draftgate.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "mcp", *words], capture_output=True)
    assert done.returncode == 1 and b"pip install 'draftgate[mcp]'" in done.stderr
