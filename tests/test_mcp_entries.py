"""A server's entry: how it is read from a client's file, and what of it goes into the config."""

import json

import pytest

from draftgate import errors
from draftgate.cli.mcp import importing
from draftgate.cli.mcp.entries import Entry, recognise
from draftgate.cli.mcp.secrets import Secrets

KEY = "k3y-0f-the-l3dger"
LEDGER = {"command": "ledger"}


@pytest.mark.parametrize(
    ("command", "is_saved"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem /srv ~/notes", False),
        ("uvx mcp-server-git --repository /srv", False),
        ("npx -y @modelcontextprotocol/server-filesystem /srv .", True),
        ("uvx mcp-server-git --repository=.", True),
        ("uv run mcp-server-git", True),
        ("another-server /srv", True),
    ],
)
def test_the_working_folder_is_saved_only_if_it_may_matter(tmp_path, command, is_saved):
    assert ("cwd" in Entry("a", command.split(), cwd=tmp_path).table(Secrets())) is is_saved


@pytest.mark.parametrize(
    ("command", "pack"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem .", "filesystem"),
        ("cmd /c npx.cmd @modelcontextprotocol/server-filesystem@latest .", "filesystem"),
        ("/opt/bin/mcp-server-filesystem .", "filesystem"),
        ("node node_modules/@modelcontextprotocol/server-filesystem/dist/index.js", "filesystem"),
        ("uvx mcp-server-git@2026.10.19 --repository .", "git"),
        ("uvx --from mcp-server-git==1 --python 3.12 mcp-server-git", "git"),
        ("pipx run mcp-server-git", "git"),
        (".venv/bin/python3.12 -m mcp_server_git", "git"),
        ("docker run -i image mcp-server-git", None),
        ("ssh host npx @modelcontextprotocol/server-filesystem", None),
        ("npx another-server ./mcp-server-git", None),
        ("uvx mcp-server-github", None),
    ],
)
def test_reference_servers_are_recognised(command, pack):
    assert recognise(command.split()) == pack


@pytest.mark.parametrize(
    "given",
    [
        {"env": {"API_KEY": KEY}},
        {"env": {"UNHEARD_OF": KEY}},
        {"env": {"DATABASE_URL": f"postgresql://app:{KEY}@db/shop"}},
        {"headers": {"Authorization": f"Bearer {KEY}"}},
        {"url": f"https://host.test/mcp?team=a&api_key={KEY}"},
        {"command": ["server", "--api-key", KEY]},
        {"command": ["server", f"--token={KEY}"]},
        {"command": ["server", f"postgresql://app:{KEY}@db/shop"]},
        {"command": ["docker", "run", "-e", f"TOKEN={KEY}"]},
        {"command": ["remote", "--header", f"Authorization: Bearer {KEY}"]},
        {"command": ["server", "--config", f'{{"token":"","a":"b","apiKey":"{KEY}","n":1}}']},
        {"command": ["server", f'--config={{"db": "mysql://app:{KEY}@db/shop"}}']},
        {"command": ["server", f"Server=db;User Id=sa;Password={KEY}"]},
        {"command": ["server", f"Password={KEY};Server=db"]},
        {"command": ["server", f"host=db password={KEY} user=app"]},
        {"command": ["server", f"host=db password='{KEY}'"]},
        {"command": ["bash", "-lc", f"server --no-auth --api-key {KEY}; echo done"]},
        {"command": ["sh", "-c", f"API_KEY={KEY} server --stdio"]},
        {"command": ["sh", "-c", f'remote -H "Authorization: Bearer {KEY}" --stdio']},
        {"command": ["sh", "-c", f'server --config "{{\\"apiKey\\":\\"{KEY}\\"}}"']},
    ],
)
def test_a_secret_is_moved_out_and_nothing_else(given):
    secrets = Secrets()
    ((key, value),) = given.items()
    written = json.dumps(Entry("shop", **given).table(secrets)[key])
    ((name, secret),) = secrets.values.items()
    assert secret == KEY and json.loads(written.replace(f"${{{name}}}", KEY)) == value


@pytest.mark.parametrize(
    ("words", "secret"),
    [
        (["postgresql://app:{}@db/shop?user=a@b"], "pa/ss@word"),
        (["Server=db;Password={};Pooling=true"], "two words"),
        (["-e", "PASSWORD={}"], "two;a=words"),
        (["-c", "server --token '{}' --stdio"], "two; words"),
    ],
)
def test_an_odd_secret_is_moved_out_whole(words, secret):
    secrets = Secrets()
    Entry("shop", ["server", *(word.format(secret) for word in words)]).table(secrets)
    assert [*secrets.values.values()] == [secret]


def test_plain_settings_stay_in_the_config():
    env = {"DEBUG": "1", "KEY_FILE": "/etc/a.pem", "AWS_REGION": "eu-west-1", "TOKEN": "${MINE}"}
    command = ["server", "--no-auth", "/srv/data", "--author", "someone", "https://host.test/a?b=c"]
    command += ["http://host.test:80/@scope/a", "images.test/auth-server:latest", "-c"]
    command += ['server --token "$TOKEN" --key ${KEY:-a} --url http://auth.test:8080/']
    secrets = Secrets()
    table = Entry("shop", command=command, env=env).table(secrets)
    assert (table["command"], table["env"], secrets.values) == (command, env, {})


def test_import_reads_the_variables_of_vs_code(tmp_path):
    (file := tmp_path / ".vscode" / "mcp.json").parent.mkdir()
    servers = {
        "files": {"command": "a", "args": ["${workspaceFolder}/src"], "env": {"A": "${env:B}"}},
        "far": {"type": "http", "url": "${BASE:-http://far.test}/mcp", "headers": {"A": "${B}"}},
    }
    file.write_text(json.dumps({"servers": servers}))
    assert importing.read(file, [], prefixed=False) == {
        "files": Entry("files", ["a", f"{tmp_path}/src"], {"A": "${B}"}, tmp_path),
        "far": Entry("far", url="${BASE:-http://far.test}/mcp", headers={"A": "${B}"}),
    }


def test_import_takes_this_folders_servers_from_claude_code(tmp_path, monkeypatch, capsys):
    (project := tmp_path / "my project").mkdir()
    monkeypatch.chdir(project)
    projects = {
        str(project): {"mcpServers": {"here": LEDGER}},
        "/elsewhere": {"mcpServers": {"there": LEDGER}},
    }
    file = tmp_path / ".claude.json"
    for top in ({}, {"everywhere": LEDGER}):
        file.write_text(json.dumps({"projects": projects} | ({"mcpServers": top} if top else {})))
        assert importing.read(file, [], prefixed=False).keys() == {"here", *top}
        assert "Left ungated: there, of /elsewhere" in capsys.readouterr().err


def test_import_takes_words_for_what_they_are(tmp_path):
    (program := tmp_path / "my server").touch()
    args, env = ["~/draftgate", "~/mcp"], {"API_TOKEN": "$MY_TOKEN", "PASSWORD": "$ecret"}
    server = {"command": str(program), "args": args, "env": env}
    (file := tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"a": server}}))
    assert importing.read(file, [], prefixed=False) == {
        "a": Entry("a", [str(program), *args], env | {"API_TOKEN": "${MY_TOKEN}"}, tmp_path)
    }


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('{\n// mine\n"mcpServers": {}}', "line 2: JSON has no comments"),
        ('{"mcpServers": {},\n}', "no comma before"),
        ("[]", 'no "mcpServers"'),
        ('{"mcpServers": {}}', "no server to import"),
        ('{"mcpServers": {"a": {}}}', 'a: it needs either "command"'),
        ('{"mcpServers": {"a": {"command": "a", "args": "b"}}}', "a: args"),
        ('{"servers": {"a": {"command": "a", "envFile": ".env"}}}', "envFile"),
        ('{"servers": {"a": {"command": "${input:key}"}}}', "only its client"),
        ('{"servers": {"a": {"command": "a", "args": ["${workspaceFolder}"]}}}', "any folder"),
        ('{"servers": {"a": {"command": "npx -y a-server"}}}', "split it"),
    ],
)
def test_import_names_what_it_cannot_read(tmp_path, text, told):
    (file := tmp_path / "client.json").write_text(text)
    with pytest.raises(errors.ConfigError, match=told):
        importing.read(file, [], prefixed=False)
