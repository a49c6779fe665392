import sys

import pytest

from draftgate import Config, Gateway
from draftgate.errors import ConfigError

TEXT = '# Réglages\n[defaults]\napprovers = ["財務"]\n'


@pytest.mark.parametrize("saved", [TEXT, "\ufeff" + TEXT, TEXT.replace("\n", "\r\n"), TEXT.strip()])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "draftgate.toml").write_bytes(saved.encode())
    assert Config.load(tmp_path / "draftgate.toml").defaults.approvers == ["財務"]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (TEXT.encode("utf-16"), "Save it as UTF-8"),
        (b"tools = [shop]", "line 1"),
        (b"[limit]", "unknown key 'limit'. Did you mean 'limits'?"),
        (b"[limits]\nrequest_per_hour = 1", "Did you mean 'requests_per_hour'?"),
        (b"[execution]\nlease = 30", "execution.lease: 30 is not a duration"),
        (b'[rules]\nname = "x"', "[[rules]]"),
        (b'[[rules]]\ndecision = "deny"', "rule 1: name is missing"),
        (b'[[rules]]\nname = "x"\ntools = ["*"]\ndecision = "deny"\n' * 2, 'rules are named "x"'),
        (b'[tool.pay]\ntenant = ["a"]', "Did you mean 'tenants'?"),
        (b'[tool.order.get]\ntenants = ["a"]', '[tool."order.get"]'),
        (b'[tool.pay]\ntenants = ["a"]', "[tool.pay] names no tool"),
        (b'tools = ["no_such_module"]', "there is no module 'no_such_module'"),
        (b'tools = ["pytest"]', "has no function marked with @tool"),
        (b'tools = ["email"]', "Rename your file"),
        (b'[server]\ntools = ["shop"]', "to the top"),
    ],
)
def test_a_faulty_file_is_named_with_the_cause(tmp_path, monkeypatch, saved, cause):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (file := tmp_path / "draftgate.toml").write_bytes(saved)
    with pytest.raises(ConfigError) as caught:
        Gateway(file)
    assert str(caught.value).startswith(f"{file}: ")
    assert cause in str(caught.value)


def test_where_the_file_is_looked_for(tmp_path, monkeypatch):
    places = [tmp_path / name for name in ("named", "variable", "working", "user")]
    named, variable, working, user = files = [place / "draftgate.toml" for place in places]
    for file in files:
        file.parent.mkdir()
        file.touch()
    monkeypatch.setattr("draftgate.locating.user_config_path", lambda _: user.parent)
    monkeypatch.setenv("DRAFTGATE_CONFIG", str(variable))
    monkeypatch.chdir(working.parent)

    assert Config.load(named).path == named
    assert Config.load().path == variable
    monkeypatch.delenv("DRAFTGATE_CONFIG")
    assert Config.load().path == working
    working.unlink()
    assert Config.load().path == user
    user.unlink()
    with pytest.raises(ConfigError, match="draftgate init"):
        Config.load()
