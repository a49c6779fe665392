"""`draftgate doctor`."""

import json
import subprocess

import pytest

from draftgate import Config
from draftgate.vetting.doctor import examine
from support.postgres import Postgres, find_binaries, free_port

TOOL = "[agent_tools.send]\n"
CHANNEL = '[channels.chat]\ntype = "slack_webhook"\nurl = "http://127.0.0.1:9"\n'
SIGN_IN = '[sign_in]\nissuer = "http://127.0.0.1:9"\nclient_id = "a"\nclient_secret = "${UNSET}"'
SINK = '[audit]\ncheckpoint_url = "http://127.0.0.1:9"\ncheckpoint_secret = "plain"'


@pytest.fixture
def file(tmp_path):
    (file := tmp_path / "draftgate.toml").write_text(TOOL)
    return file


async def faults(file):
    return {one.subject: one.detail for one in await examine(file) if one.status != "ok"}


async def test_a_gateway_in_use_is_well_and_nothing_is_written(world, file):
    await world.restart("")
    before = world.sql("SELECT count(*) FROM events")
    checks = await examine(file)
    assert [one.subject for one in checks] == ["config", "address", "key", "database", "tools"]
    assert {one.status for one in checks} == {"ok"}
    assert "opens" in checks[3].detail
    assert world.sql("SELECT count(*) FROM events") == before


@pytest.mark.usefixtures("database")
async def test_an_empty_database_is_well_and_gets_no_key(file):
    assert await faults(file) == {}
    assert not Config.load(file).key_file.exists()


async def test_the_command_that_it_gives_mends_a_key_that_others_can_read(lone, file):
    await lone.restart("")
    lone.gateway.config.key_file.chmod(0o640)
    [advice] = (await faults(file)).values()
    subprocess.run(advice.partition("Run: ")[2], shell=True, check=True)
    assert await faults(file) == {}


@pytest.mark.parametrize(
    ("host", "url", "is_exposed"),
    [
        ("127.0.0.1", "http://localhost:8750", False),
        ("127.0.0.1", "http://[::1]:8750", False),
        ("127.0.0.1", "http://localhost.example.com", True),
        ("0.0.0.0", "http://localhost:8750", True),
    ],
)
async def test_only_an_address_off_this_host_needs_tls(file, host, url, is_exposed):
    file.write_text(f'{TOOL}[server]\nhost = "{host}"\npublic_url = "{url}"')
    assert ("address" in await faults(file)) is is_exposed


async def test_another_key_is_an_error(world, file):
    world.gateway.config.key_file.write_text("ab" * 32)
    assert "another key" in (await faults(file))["database"]


async def test_a_host_that_lacks_the_key_is_not_promised_a_new_one(world, file):
    world.gateway.config.key_file.unlink()
    said = " ".join(one.detail for one in await examine(file))
    assert "Point DRAFTGATE_KEY_FILE" in said and "will make one" not in said


async def test_a_superseded_node_is_not_told_to_reload_the_file_that_it_has(world, file):
    await world.restart("")
    file.write_text("")
    async with world.node('defaults.approvers = ["finance"]'):
        advice = (await faults(file))["rules"]
    assert "Get the current config" in advice and "activate-rules" in advice


@pytest.mark.usefixtures("postgres")
async def test_a_postgresql_that_is_away_or_does_not_sync_is_an_error(file, monkeypatch):
    with Postgres(find_binaries()) as server:
        monkeypatch.setenv("DRAFTGATE_DATABASE_URL", server.url)
        subprocess.run(["draftgate", "db", "upgrade", "--config", file], check=True)
        server.stop()
        assert "cannot be read" in (await faults(file))["database"]
        with (server._folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write("fsync = off\n")
        server.start()
        assert "Set fsync = on" in (await faults(file))["database"]


@pytest.mark.parametrize(
    ("text", "subject", "advice"),
    [
        ("tols = []", "config", "tools"),
        ("", "tools", "names none"),
        ('tools = ["absent"]', "tools", "absent"),
        ('server.host = "0.0.0.0"\n' + TOOL, "address", "TLS proxy"),
        ('[upstreams.files]\ncommand = ["no-such-program"]', "upstream files", "not on PATH"),
        (f'[upstreams.web]\nurl = "http://127.0.0.1:{free_port()}"', "upstream web", "its URL"),
        (
            TOOL + '[channels.chat]\ntype = "slack_webhook"\nurl = "${UNSET}"',
            "channel chat",
            "UNSET",
        ),
        (TOOL + CHANNEL + 'tools = ["sned"]', "tools", "sned"),
        ('monitoring.metrics_token = "short"\n' + TOOL, "monitoring.metrics_token", "at least"),
        ('monitoring.otlp_endpoint = "${UNSET}"\n' + TOOL, "monitoring.otlp_endpoint", "UNSET"),
        (TOOL + SIGN_IN, "sign_in", "UNSET"),
        (
            TOOL + SIGN_IN.replace("UNSET", "PATH").replace(":9", f":{free_port()}"),
            "sign_in",
            "Check issuer",
        ),
        (TOOL + '[database]\ntype = "postgresql"', "database", "DRAFTGATE_DATABASE_URL is not set"),
        (TOOL + SINK, "audit.checkpoint_url", "whsec_"),
    ],
    ids=[
        "key",
        "no tools",
        "module",
        "address",
        "command",
        "url",
        "credential",
        "routing",
        "metrics",
        "spans",
        "sign-in",
        "issuer",
        "url unset",
        "sink",
    ],
)
async def test_each_fault_names_its_place(file, text, subject, advice):
    file.write_text(text)
    found = await faults(file)
    assert [*found] == [subject]
    assert advice in found[subject]


@pytest.mark.parametrize(("text", "status"), [(TOOL, 0), ("tols = []", 1)])
def test_its_exit_status_says_whether_there_is_an_error(file, text, status):
    file.write_text(text)
    done = subprocess.run(["draftgate", "doctor", "--json", "--config", file], capture_output=True)
    assert (done.returncode, json.loads(done.stdout)["ok"]) == (status, not status)
