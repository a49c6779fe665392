"""The commands that set a gateway up and run it, as real processes."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from importlib import metadata

import httpx2
import pytest
from acceptance.harness import eventually
from typer.main import get_command
from typer.testing import CliRunner

from draftgate import Client, errors
from draftgate.cli.commands import app
from draftgate.config import Server
from draftgate.listening import listening
from support.postgres import free_port

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))


def cli(*words):
    """Run a command in this process, which is quicker, and return its standard output."""
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


def process(*words):
    return subprocess.run(["draftgate", *words], capture_output=True, text=True, check=False)


@contextmanager
def serving():
    command = ["draftgate", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            server.said = ""
            while (line := server.stderr.readline()) and "is ready at" not in line:
                server.said += line
            server.url = line.removeprefix("draftgate is ready at ").strip()
            assert server.url.startswith("http://localhost:"), server.said
            yield server
        finally:
            server.kill()


def test_help_loads_no_server_library():
    code = (
        "import atexit, sys; from draftgate.cli import main;"
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, "--help"], text=True).split()
    assert {"init", "serve", "demo", "approve", "user", "token", "mcp", "inbox"} <= set(printed)
    assert not {"fastapi", "sqlalchemy", "uvicorn", "httpx2", "cel_expr_python"} & set(printed)
    assert not {"mcp_types", "tomlkit", "websockets"} & set(printed)
    assert not {"opentelemetry", "prometheus_client"} & set(printed)


def test_version_is_that_of_the_installed_package():
    printed = subprocess.check_output(["draftgate", "--version"], text=True)
    assert printed == f"draftgate {metadata.version('draftgate')}\n"


def test_every_command_argument_and_option_has_help():
    def lacking(command, words):
        yield from [] if command.help else [words]
        yield from (f"{words}: {one.name}" for one in command.params if not one.help)
        for name, inner in getattr(command, "commands", {}).items():
            yield from lacking(inner, f"{words} {name}")

    assert [*lacking(get_command(app), "draftgate")] == []


def test_nothing_else_can_answer_at_the_gateways_localhost():
    cli("init")
    try:
        other = socket.create_server(("::1", 0), family=socket.AF_INET6)
    except OSError:
        pytest.skip("There is no IPv6 here.")
    with other:
        command = ["draftgate", "serve", "--port", str(other.getsockname()[1])]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "::1" in done.stderr
    with serving() as server:
        for address in ("[::1]", "127.0.0.1"):
            url = server.url.replace("localhost", address)
            assert httpx2.get(f"{url}/healthz", trust_env=False).status_code == 200


@pytest.mark.parametrize(("host", "count"), [("localhost", 2), ("approvals.test", 1)])
def test_a_public_url_on_localhost_takes_both_its_addresses(host, count):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("There is no IPv6 here.")
    with listening(Server(public_url=f"http://{host}:8750"), "127.0.0.1", 0) as listeners:
        assert len(listeners) == count


def test_a_gateway_serves_where_its_own_folder_cannot_be_made(tmp_path, monkeypatch, postgres):
    (tmp_path / "draftgate.toml").touch()
    (tmp_path / ".draftgate").symlink_to("nowhere")  # permissions would not stop root
    monkeypatch.setenv("DRAFTGATE_DATABASE_URL", postgres.new_schema())
    monkeypatch.setenv("DRAFTGATE_KEY_FILE", str(tmp_path / "key"))
    with serving() as server:
        assert httpx2.get(f"{server.url}/healthz", trust_env=False).status_code == 200


def test_what_init_prints_works(tmp_path):
    config, port = tmp_path / "my gateway" / "draftgate.toml", str(free_port())
    steps = cli("--config", str(config), "init", "--port", port).split("\n", 1)[1]
    script = f"""set -e; trap 'kill $!; wait' EXIT
        {steps}
        test ! -e "my gateway/notes"
        export DRAFTGATE_TOKEN=$(draftgate token create --user reviewer)
        listed=$(draftgate list --json)
        draftgate approve --wait 10 $(grep -o 'act_[0-9a-f]*' <<<$listed | head -1) \\
            --digest $(grep '"digest"' <<<$listed | cut -d'"' -f4)
    """
    state, link, outcome = subprocess.check_output(["bash", "-c", script], text=True).splitlines()
    assert state == "pending" and outcome.endswith("is completed.")
    assert link.startswith(f"http://localhost:{port}/signin/dg_")
    assert (config.parent / "notes" / "hello.txt").read_text() == "Hello!"


@pytest.mark.parametrize("name", ["draftgate.toml", "gated_tools.py"])
def test_init_never_overwrites(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(errors.ConfigError, match="already exists"):
        cli("init")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "mine")]


def test_people_are_added_changed_and_listed(database):
    cli("init")
    assert cli("user", "add", "clerk", "--role", "finance", "--role", "admin") == ""
    cli("user", "add", "intern", "--tenant", "other")
    cli("user", "roles", "clerk")  # forgetting the roles takes none away
    cli("user", "disable", "clerk")
    assert cli("user", "list").split()[5:] == ["clerk", "person", "disabled", "admin,", "finance"]

    cli("user", "enable", "clerk")
    cli("user", "roles", "clerk", "--role", "auditor")
    assert json.loads(cli("user", "list", "--json"))["items"] == [
        {"name": "clerk", "kind": "person", "roles": ["auditor"], "active": True}
        | {"email": None, "from_groups": [], "groups_until": None}
    ]
    cli("user", "roles", "clerk", "--none")
    assert cli("user", "list").split()[5:] == ["clerk", "person", "active"]


def test_a_token_is_printed_alone_and_revoked_while_the_gateway_runs(database):
    cli("init")
    cli("user", "add", "clerk")
    with serving() as server:
        token = cli("token", "create", "--agent", "helpdesk", "--for", "clerk")
        assert re.fullmatch(r"dg_default_[0-9a-f]{48}\n", token)
        (listed,) = json.loads(cli("token", "list", "--json"))["items"]
        assert "helpdesk for clerk" in cli("token", "list")
        assert token.strip() not in cli("token", "list") + str(listed)

        # The port was chosen at start, so the config does not know it.
        assert json.loads(cli("list", "--json", "--token", token)) == {"items": [], "next": None}
        assert cli("user", "link", "clerk").startswith(f"{server.url}/signin/")
        cli("token", "revoke", listed["id"])
        with Client(server.url, token) as client, pytest.raises(errors.Unauthenticated):
            client.tools()


@pytest.mark.parametrize(
    "options",
    [
        *("", "--user a --agent b", "--user a --for b", "--for a", "--agent a --for b --delegate"),
        *("--user a --delegate", "--user a --tool t", "--user a --expires-in 1h"),
    ],
)
def test_a_token_is_for_one_person_or_one_agent(options):
    done = CliRunner().invoke(app, ["token", "create", *options.split()])
    assert (done.exit_code, done.stdout) == (2, "")


def test_config_may_stand_anywhere():
    cli("init", "--config", "site/gate.toml")
    cli("--config", "site/gate.toml", "user", "add", "first")
    cli("user", "--config", "site/gate.toml", "add", "second")
    cli("--config", "missing.toml", "user", "add", "third", "--config", "site/gate.toml")
    listed = json.loads(cli("user", "list", "--json", "--config", "site/gate.toml"))["items"]
    assert [person["name"] for person in listed] == ["first", "second", "third"]


def test_the_url_is_the_most_explicit_one(tmp_path, monkeypatch):
    def base(*options):
        return re.fullmatch(r"(.*)/signin/\w+\n", cli("user", "link", "clerk", *options))[1]

    config = tmp_path / "draftgate.toml"
    config.write_text("server.port = 9000")
    cli("user", "add", "clerk")
    with pytest.raises(errors.ConfigError, match="No gateway is running"):
        base()
    config.write_text('server.public_url = "https://public.test/"')
    assert base() == "https://public.test"
    monkeypatch.setenv("DRAFTGATE_URL", "https://environment.test")
    assert base() == "https://environment.test"
    assert base("--url", "https://option.test/") == "https://option.test"


def test_an_error_is_one_message(tmp_path):
    def message(*words):
        done = process(*words)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
        return done.stderr

    assert "draftgate init" in message("user", "list")
    cli("init", "--port", str(free_port()))
    assert "DRAFTGATE_TOKEN" in message("list")
    assert "draftgate serve" in message("list", "--token", "token")
    assert not (tmp_path / ".draftgate").exists()
    assert "draftgate.toml" in message("init", "--config", "draftgate.toml/inside.toml")
    assert "Nobody" in message("user", "link", "clerk", "--url", "https://public.test")


def test_a_tool_module_that_fails_on_import_shows_where(tmp_path):
    cli("init")
    (tmp_path / "gated_tools.py").write_text("import os\nos.environ['SHOP_KEY']\n")
    done = process("serve", "--port", "0")
    assert done.returncode == 1
    assert 'gated_tools.py", line 2' in done.stderr.splitlines()[1]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_serve_cleanly(stop):
    cli("init")
    with serving() as server:
        os.kill(server.pid, stop)
        assert (server.wait(15), server.stderr.read()) == (0, "")


SLOW_TOOL = """
import sys
from pathlib import Path
from draftgate import tool

@tool
def slow():
    print("writing", file=sys.stderr, flush=True)
    Path("written").write_text(Path("go").read_text())
"""


@pytest.mark.parametrize("impatient", [False, True])
def test_serve_outlives_a_thread_that_can_write_unless_it_is_killed(tmp_path, impatient):
    rule = '[[rules]]\nname = "all"\ntools = ["*"]\ndecision = "allow"'
    (tmp_path / "draftgate.toml").write_text(f'tools = ["slow"]\nexecution.lease = "300ms"\n{rule}')
    (tmp_path / "slow.py").write_text(SLOW_TOOL)
    os.mkfifo(tmp_path / "go")
    token = cli("token", "create", "--agent", "bot")
    with serving() as server, Client(server.url, token) as agent:
        action = agent.propose("slow", {}, run_id="run")
        assert server.stderr.readline() == "writing\n"
        server.send_signal(signal.SIGINT)
        assert f"{action.id} is still running" in server.stderr.readline()
        if impatient:
            server.send_signal(signal.SIGINT)
        else:
            (tmp_path / "go").write_text("once")
        assert server.wait(15) == (-signal.SIGINT if impatient else 0)
    with serving() as server, Client(server.url, token) as agent:
        assert agent.wait(action, timeout=15).state == ("unknown" if impatient else "executed")
    assert (tmp_path / "written").exists() != impatient


def nodes():
    return json.loads(cli("node", "list", "--json"))["items"]


@pytest.mark.usefixtures("database")
def test_an_operator_sees_nodes_changes_the_rules_and_vouches_for_a_silent_one(tmp_path):
    config, other = tmp_path / "draftgate.toml", tmp_path / "other.toml"
    cli("init")
    config.write_text('execution.lease = "2s"\n' + config.read_text())
    other.write_text('defaults.approvers = ["finance"]\n')
    with serving() as server:
        [node] = nodes()
        assert (node["pid"], node["status"], node["has_active_rules"]) == (server.pid, "live", True)
        assert cli("node", "list").splitlines()[1].split()[:3] == [node["id"], "live", "active"]
        for refused in (node["id"], "no-such-node"):
            with pytest.raises(errors.DraftgateError):
                cli("node", "stopped", refused)

        cli("node", "activate-rules", "--config", str(other))
        assert "superseded" in cli("node", "list")
        cli("node", "activate-rules")
        assert "superseded" not in cli("node", "list")

        server.send_signal(signal.SIGSTOP)
        eventually(lambda: nodes()[0]["status"] == "silent")
    cli("node", "stopped", node["id"])
    assert nodes()[0]["status"] == "stopped"
