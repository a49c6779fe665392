"""`draftgate policy`, as an operator or a CI job runs it."""

import json

import pytest
from test_cli import cli, in_an_empty_folder, process, serving  # noqa: F401
from typer.testing import CliRunner
from vetted import rule, write_site

from draftgate import Client, errors
from draftgate.cli.commands import app

SMALL = rule("small", "allow", "params.amount <= 100 && params.to != 'x'")


def exit_code(*words):
    return CliRunner().invoke(app, ["policy", *words], catch_exceptions=False).exit_code


def test_check_has_an_exit_code_for_ci(tmp_path):
    write_site(tmp_path, SMALL)
    assert exit_code("check") == 0
    assert exit_code("check", "--strict") == 1
    assert exit_code("check", "--strict", "--accept", "small") == 0
    write_site(tmp_path, SMALL, rule("no", "deny"))
    assert exit_code("check", "--accept", "small") == 1
    assert (
        cli("policy", "check", "--no-people").splitlines()[0] == 'error [shadowed] "small" for pay'
    )

    write_site(tmp_path, rule("a", "dney"), rule("b", "deny", quorm=2))
    done = process("policy", "check", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (1, False)
    assert [one["remedy"] for one in report["findings"]] == [
        "Did you mean 'deny'?",
        "Did you mean 'quorum'?",
    ]


def test_explain_needs_no_database_and_prints_text_as_text(tmp_path):
    write_site(tmp_path, SMALL)
    call = ("pay", json.dumps({"amount": 5, "to": "\x1b[2J\u202e\nDecision: deny"}), "--agent=a")
    printed = cli("policy", "explain", *call)
    assert r'params.to = "\u001b[2J\u202e\nDecision: deny"' in printed
    assert 'Decision: allow by "small"' in printed and printed.isascii()
    assert json.loads(cli("policy", "explain", *call, "--json"))["ruling"]["decision"] == "allow"
    assert not (tmp_path / ".draftgate").exists()
    for words in (("pay", "{}"), ("pay", "{", "--agent=a"), ("pay", "[]", "--agent=a")):
        with pytest.raises(errors.InvalidInput):
            cli("policy", "explain", *words)


@pytest.mark.slow
@pytest.mark.usefixtures("database")
def test_replay_works_beside_a_server_and_shows_no_parameters(tmp_path, tmp_path_factory):
    write_site(tmp_path, SMALL)
    changed = tmp_path_factory.mktemp("elsewhere") / "new.toml"
    changed.write_text((tmp_path / "draftgate.toml").read_text().replace("<= 100", "<= 10"))
    with pytest.raises(errors.ConfigError, match="no database yet"):
        cli("policy", "replay", str(changed))

    token = cli("token", "create", "--agent", "bot").strip()
    with serving() as server, Client(server.url, token) as client:
        _, action = [
            client.propose("pay", {"amount": n, "to": "SECRET"}, run_id="r") for n in (5, 50)
        ]
        text = process("policy", "replay", str(changed))
        as_json = process("policy", "replay", str(changed), "--json", "--exit-code")
        assert action.id in cli("policy", "explain", action.id)
    line, *totals = text.stdout.splitlines()
    assert line.startswith(action.id) and text.returncode == 0
    assert line.endswith('pay  bot  allow -> review by "default", needing 1 of approver')
    assert totals == ["1 of 2 actions would differ.", "        1  allow -> review"]
    [item] = json.loads(as_json.stdout)["items"]
    assert (item["id"], item["would_be"]["decision"], as_json.returncode) == (
        action.id,
        "review",
        1,
    )
    assert "SECRET" not in text.stdout + text.stderr + as_json.stdout + as_json.stderr
    assert exit_code("replay", "draftgate.toml", "--exit-code") == 0
    assert json.loads(cli("policy", "replay", str(changed), "--json", "--summary"))["items"] == []

    changed.write_text(changed.read_text().replace("amount", "amonut"))
    with pytest.raises(errors.ConfigError, match=r"new\.toml: rule"):
        cli("policy", "replay", str(changed))
