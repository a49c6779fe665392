"""What helps an operator to type: the config's JSON Schema, and a shell's completion."""

import json
import os
import re
import subprocess
import tomllib

import jsonschema_rs
import pytest
from manual import PAGES

from draftgate import Config
from draftgate.errors import ConfigError
from draftgate.vetting.config_schema import config_schema

BUDGET = '[[budgets]]\ntools = ["send"]\nwindow = "1d"\n'


def test_the_schema_admits_every_config_in_the_docs():
    schema = jsonschema_rs.validator_for(config_schema())
    texts = [
        one for page in PAGES for one in re.findall(r"(?s)```toml\n(.*?)```", page.read_text())
    ]
    assert len(texts) > 20
    for text in texts:
        schema.validate(tomllib.loads(text))


@pytest.mark.parametrize(
    "text",
    [
        "tols = []",
        'limits.wait = "PT5S"',
        "limits.nesting = 999",
        '[[rules]]\nname = "alone"',
        BUDGET + 'name = "a"\nmax = "5"',
    ],
)
def test_the_schema_refuses_what_the_gateway_does(text):
    with pytest.raises(ConfigError):
        Config.parse(text)
    assert not jsonschema_rs.is_valid(config_schema(), tomllib.loads(text))


def test_the_schema_admits_a_budget_with_no_name():
    Config.parse(text := BUDGET + "max = 5")
    assert jsonschema_rs.is_valid(config_schema(), tomllib.loads(text))


def test_the_schema_describes_every_key_in_one_sentence():
    schema = config_schema()
    described = {
        f"{name}.{key}": one.get("description", "")
        for name, table in {"": schema, **schema["$defs"]}.items()
        for key, one in table.get("properties", {}).items()
    }
    assert {".rules", "Rule.quorum", "MailSettings.type", "VerifySettings.url"} < {*described}
    assert [key for key, text in described.items() if not text.endswith(".") or ". " in text] == []


def test_the_schemas_defaults_are_as_a_config_spells_them():
    printed = json.loads(subprocess.check_output(["draftgate", "schema"]))
    stated = {
        key: one["default"] for key, one in printed["$defs"]["Execution"]["properties"].items()
    }
    assert stated["sweep_every"] == "500ms"
    assert Config.model_validate({"execution": stated}).execution == Config().execution


def test_a_shell_completes_a_subcommand():
    asking = {"_DRAFTGATE_COMPLETE": "complete_bash", "COMP_WORDS": "draftgate db r"}
    env = os.environ | asking | {"COMP_CWORD": "2"}
    assert subprocess.check_output(["draftgate"], env=env, text=True) == "restore\n"
