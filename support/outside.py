"""Other people's programs, which the Makefile installs at the versions in `programs/`."""

from importlib.metadata import distribution
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / ".outside"
_CLAUDE = "claude_agent_sdk/_bundled/claude"


class Outside:
    """Where the programs are, and the commands that start them."""

    node = FOLDER / "node/bin/node"
    # Node resolves imports from here.
    node_project = FOLDER / "package.json"

    @property
    def installed(self) -> bool:
        return all((FOLDER / f"installed-{source}").exists() for source in ("npm", "pypi"))

    @property
    def claude(self) -> Path:
        """The Claude Code CLI, which comes with the SDK in this environment."""
        return Path(str(distribution("claude-agent-sdk").locate_file(_CLAUDE)))

    def filesystem(self, *folders: Path | str) -> list[str]:
        return [*self._from_npm("mcp-server-filesystem"), *map(str, folders)]

    def git(self, repository: Path | str) -> list[str]:
        return [str(FOLDER / "python/bin/mcp-server-git"), "--repository", str(repository)]

    def everything(self) -> list[str]:
        return [*self._from_npm("mcp-server-everything"), "stdio"]

    def conformance(self) -> list[str]:
        return self._from_npm("conformance")

    def localstripe(self, socket: int) -> list[str]:
        """It serves on the listening socket with this descriptor, which it must inherit."""
        settings = Path(__file__).parent / "programs/serve_localstripe.py"
        gunicorn = FOLDER / "python/bin/gunicorn"
        return [str(gunicorn), "--config", str(settings), "--bind", f"fd://{socket}"]

    def oidc_provider(self, settings: Path) -> list[str]:
        script = Path(__file__).parent / "programs/serve_oidc.cjs"
        return [str(one) for one in (self.node, script, self.node_project, settings)]

    def _from_npm(self, program: str) -> list[str]:
        # Left to itself, the script would take whichever Node is on PATH.
        return [str(self.node), str(FOLDER / "node_modules/.bin" / program)]
