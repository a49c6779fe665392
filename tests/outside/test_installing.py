"""draftgate as a stranger gets it: installed by pip into an empty environment, far from the source.

Each installation needs the package index.
"""

import re
import subprocess
import sys
import tomllib
import zipfile
from itertools import chain
from pathlib import Path

import pytest
from reader import Browser, serving

from support.outside import FOLDER

pytestmark = pytest.mark.timeout(900)

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = {name: needs for name, needs in PROJECT["optional-dependencies"].items() if name != "dev"}
OLDEST, *_, NEWEST = re.findall(r"Python :: (3\.\d+)", " ".join(PROJECT["classifiers"]))

ADAPTERS = {
    "claude": "from draftgate.adapters.claude import Draftgate",
    "langchain": "from draftgate.adapters.langchain import Draftgate",
    "openai-agents": "from draftgate.adapters.openai_agents import Draftgate",
    "pydantic-ai": "from draftgate.adapters.pydantic_ai import Draftgate",
}
# What a config says to need each of the other extras. Nothing listens on port 9.
CONFIGS = {
    "apprise": '[channels.out]\ntype = "apprise"\nurl = "json://127.0.0.1:9"',
    "mcp": '[upstreams.far]\nurl = "http://127.0.0.1:9/mcp"',
    "otel": '[monitoring]\notlp_endpoint = "http://127.0.0.1:9"',
    "slack": """
        [channels.room]
        type = "slack_app"
        team = "T0HOME"
        channel = "C0ROOM"
        api_url = "http://127.0.0.1:9/"
        bot_token = "${SECRET}"
        signing_secret = "${SECRET}"
    """,
}


class Installation:
    def __init__(self, folder, python, requirement, constraints=ROOT / "constraints.txt"):
        python = FOLDER / f"python{python}/bin/python"
        if not python.exists():
            pytest.skip(f"{python.parents[1].name} was not found: `make test-all` needs it on PATH")
        self.bin = folder / "bin"
        subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
        pip = [sys.executable, "-m", "pip", "--python", self.bin / "python"]
        options = ["--quiet", "--no-compile", "--constraint", constraints]
        subprocess.run([*pip, "install", *options, requirement], check=True)

    def run(self, program, *words):
        return subprocess.run([self.bin / program, *words], capture_output=True, text=True)

    def says(self, program, *words):
        done = self.run(program, *words)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("SECRET", "xoxb-dummy-secret")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, so that both are known to be whole."""
    built = tmp_path_factory.mktemp("dist")
    python = [sys.executable, "-m"]
    subprocess.run(
        [*python, "hatchling", "build", "-t", "sdist", "-d", built], cwd=ROOT, check=True
    )
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--wheel-dir", built]
    subprocess.run([*python, "pip", "wheel", *options, *built.glob("*.tar.gz")], check=True)
    return next(built.glob("*.whl"))


@pytest.fixture(scope="module")
def from_a_wheel(wheel, tmp_path_factory):
    """On the newest Python, with no extra."""
    return Installation(tmp_path_factory.mktemp("wheel"), NEWEST, wheel)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """The last commit on the oldest Python, with no extra."""
    return Installation(tmp_path_factory.mktemp("git"), OLDEST, f"git+{ROOT.as_uri()}")


@pytest.fixture(scope="module")
def at_the_lowest(wheel, tmp_path_factory):
    """On the oldest Python, with each dependency at its lower bound."""
    folder = tmp_path_factory.mktemp("lowest")
    return Installation(folder, OLDEST, wheel, lowest(PROJECT["dependencies"], folder))


@pytest.fixture(scope="module")
def with_extras(wheel, tmp_path_factory):
    """On the newest Python, with every extra at its lower bound. Some need more of the rest."""
    folder, needs = tmp_path_factory.mktemp("extras"), chain(*EXTRAS.values())
    return Installation(folder, NEWEST, f"{wheel}[{','.join(EXTRAS)}]", lowest(needs, folder))


def lowest(needs, folder):
    bounds = [re.match(r"([\w-]+)(?:\[\w+\])?[>=]=([\d.]+)", need).groups() for need in needs]
    (file := folder / "lowest.txt").write_text("\n".join(map("==".join, bounds)))
    return file


@pytest.fixture(params=["from_a_wheel", "from_git", "at_the_lowest"])
def installed(request):
    return request.getfixturevalue(request.param)


def test_the_wheel_has_each_file_of_the_source_and_no_other(wheel):
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    source = subprocess.check_output(listing, cwd=ROOT / "src", text=True).split()
    packed = [name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name]
    assert sorted(packed) == sorted(source)


def test_the_demo_passes(installed):
    place = installed.says("python", "-c", "import draftgate; print(draftgate.__file__)")
    assert Path(place).is_relative_to(installed.bin.parent)
    installed.says("draftgate", "demo", "--check")


def test_the_inbox_renders_and_approves(installed):
    approve_a_note(installed)


def test_every_extra_loads_at_its_lowest(with_extras, database):
    with_extras.says("python", "-c", "\n".join(ADAPTERS.values()))
    approve_a_note(with_extras, *CONFIGS.values())


def approve_a_note(installed, *settings):
    installed.says("draftgate", "init")
    with Path("draftgate.toml").open("a") as config:
        print(*settings, sep="\n", file=config)
    installed.says("draftgate", "user", "add", "reviewer", "--role", "approver")
    token = installed.says("draftgate", "token", "create", "--agent", "assistant")
    with serving(".", installed.bin / "draftgate") as url, Browser() as browser:
        agent = f"import draftgate; agent = draftgate.Client({url!r}, {token!r}); "
        call = "'save_note', {'name': 'hello', 'text': 'Hello!'}, run_id='first'"
        installed.says("python", "-c", f"{agent} agent.propose({call})")

        browser.sign_in(installed.says("draftgate", "user", "link", "reviewer"))
        page = browser.get(url, headers={"Accept-Language": "zh-CN"})
        assert "Save the note hello" in page.text and "待我审批" in page.text
        assets = re.findall(r'<(?:script|link)\b[^>]*(?:src|href)="(/[^"]+)"', page.text)
        kinds = {
            browser.get(url + one).raise_for_status().headers["Content-Type"] for one in assets
        }
        assert {"text/css", "text/javascript"} <= {kind.partition(";")[0] for kind in kinds}

        assert not Path("notes").exists()
        browser.decide("approve")
        installed.says("python", "-c", f"{agent} agent.call({call})")
    assert Path("notes/hello.txt").read_text() == "Hello!"


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_extra_gives_the_command_that_installs_it(from_a_wheel, extra, monkeypatch):
    if extra == "postgres":
        monkeypatch.setenv("DRAFTGATE_DATABASE_URL", "postgresql://nobody@127.0.0.1:9/none")
    if extra in ADAPTERS:
        done = from_a_wheel.run("python", "-c", ADAPTERS[extra])
    else:
        Path("draftgate.toml").write_text(f"[agent_tools.note]\n{CONFIGS.get(extra, '')}")
        done = from_a_wheel.run("draftgate", "serve", "--port", "0")
        assert "Traceback" not in done.stderr
    assert done.returncode == 1
    assert re.search(rf"pip install .*\[{extra}\]", done.stderr.splitlines()[-1]), done.stderr
