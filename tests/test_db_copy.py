"""`draftgate db copy`: of the two databases, at most one can ever be served."""

from pathlib import Path

import pytest
from test_db_backups import cli, history, in_a_folder_with_a_config, refused, stop  # noqa: F401
from world import World

from draftgate import errors
from draftgate.gateway import moving


@pytest.fixture
def url(postgres):
    return postgres.new_schema()


@pytest.fixture
def can_open(monkeypatch):
    def can_open(url):
        with monkeypatch.context() as patch:
            patch.setenv("DRAFTGATE_DATABASE_URL", url)
            try:
                cli("user", "list")
            except errors.ConfigError:
                return False
        return True

    return can_open


async def test_history_and_open_approvals_move(lone, url, monkeypatch):
    await lone.refund(100, wait=10)
    await lone.propose("mail.send", {"to": "tab\there \\N", "body": "é\n\\.\n"}, run_id="a\\b")
    pending, before = await lone.refund(), history(lone)
    assert "is using the database" in refused("db", "copy", url)
    await stop(lone)

    assert "Copied 3 actions" in cli("db", "copy", url)
    with pytest.raises(errors.ConfigError, match="has moved to postgresql://"):
        await lone.restart()
    monkeypatch.setenv("DRAFTGATE_DATABASE_URL", url)
    await lone.restart()
    assert history(lone) == before
    assert ((await lone.approve(pending)).state, len(lone.shop.writes)) == ("completed", 2)


async def test_a_paused_node_that_wakes_on_the_old_file_runs_nothing(tmp_path, url):
    world = World(tmp_path)
    world.clock.now = world.clock.now.replace(year=2020)  # its last heartbeat is long ago
    async with world:
        pending = await world.refund()
        cli("db", "copy", url)
        with pytest.raises(errors.Unavailable):
            await world.approve(pending)
    assert world.shop.writes == []


@pytest.mark.parametrize("cut_at", ["copy_everything", "_freeze", "count_actions"])
def test_a_copy_that_is_cut_short_can_be_run_again(url, can_open, monkeypatch, cut_at):
    cli("user", "add", "clerk")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(moving, cut_at, lambda *_: 1 / 0)
        cli("db", "copy", url)
    assert can_open("") == (cut_at != "count_actions")
    assert not can_open(url) or cut_at == "copy_everything"  # which leaves an empty database
    cli("db", "copy", url)
    assert (can_open(""), can_open(url)) == (False, True)


def test_a_file_moves_once_and_is_then_no_source_of_backups(postgres, url):
    cli("user", "add", "clerk")
    cli("db", "backup", "backup")
    cli("db", "copy", url)
    Path("draftgate.toml").write_text("")  # without what the copy added
    for again in (url, postgres.new_schema()):
        assert "has moved to" in refused("db", "copy", again)
    assert "has moved to" in refused("db", "backup", "stale")
    assert "has moved to" in refused("db", "restore", "backup", "--replace")


def test_a_refused_copy_leaves_the_file_in_use(url, can_open, monkeypatch):
    assert "There is no database" in refused("db", "copy", url)
    cli("user", "add", "clerk")
    with monkeypatch.context() as patch:
        patch.setenv("DRAFTGATE_DATABASE_URL", url)
        cli("user", "add", "intern")
        assert "starts from SQLite" in refused("db", "copy", url)
    assert "is not empty" in refused("db", "copy", url)
    for wrong in ("sqlite:///other.db", "nonsense"):
        assert "The URL must look like" in refused("db", "copy", wrong)
    told = refused("db", "copy", url.replace("postgres@", "nobody:secret@"))
    assert "does not exist" in told and "secret" not in told
    assert can_open("")


def test_a_node_with_the_same_config_and_no_url_does_not_start(url, tmp_path):
    cli("user", "add", "clerk")
    cli("db", "copy", url)
    (other := tmp_path / "other").mkdir()
    (file := other / "draftgate.toml").write_text((tmp_path / "draftgate.toml").read_text())
    assert "DRAFTGATE_DATABASE_URL is not set" in refused("user", "list", "--config", str(file))
    assert [*other.iterdir()] == [file]
