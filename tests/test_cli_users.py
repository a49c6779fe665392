"""A person's address, account and passkeys, from the operator's command line."""

import json
from datetime import UTC, datetime

from authenticator import Authenticator
from terminal import cli, process
from world import FINANCE_1


async def test_an_operator_manages_addresses_accounts_and_passkeys(world, monkeypatch):
    monkeypatch.chdir(world.folder)
    (world.folder / "draftgate.toml").write_text(
        '[sign_in]\nissuer = "https://login.test"\nclient_id = "a"\nclient_secret = "${UNSET}"'
    )
    await cli("user", "add", "new", "--email", "new@example.com")
    await cli("user", "email", "new", "other@example.com")
    assert "other@example.com" in await cli("user", "list")
    status, complaint = await process("user", "email", "new", "nonsense")
    assert status and "not a mail address" in complaint
    await cli("user", "email", "new", "--none")
    assert "example.com" not in await cli("user", "list")

    await cli("user", "account", "new", "--subject", "sub-1")
    shown = await cli("user", "account", "new", "--subject", "sub-2")
    assert "sub-2" in shown and "sub-1" not in shown
    status, complaint = await process("user", "account", "admin", "--subject", "sub-2")
    assert status and "linked to new" in complaint
    assert await cli("user", "account", "new", "--none") == ""

    world.clock.now = datetime.now(UTC)  # as the command line has it
    link = await cli("user", "enrol", "finance-1", "--url", world.gateway.url)
    key = await Authenticator(world, FINANCE_1).enrol(link.strip().partition("/signin/enrol/")[2])
    assert key.id in await cli("user", "passkeys", "finance-1")
    left = await cli("user", "passkeys", "finance-1", "--remove", key.id, "--json")
    assert json.loads(left)["items"] == []
