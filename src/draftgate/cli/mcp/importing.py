"""Reading the servers out of an MCP client's JSON config."""

import json
import os
import re
from pathlib import Path, PurePath
from typing import Any

from pydantic import BaseModel, ValidationError

from draftgate.cli.mcp.entries import Entry
from draftgate.cli.output import say
from draftgate.errors import ConfigError

_URL_KEYS = ("serverUrl", "httpUrl")  # Windsurf's and Gemini's words for it
_Scalar = str | bool | int | float


class _Server(BaseModel):
    type: str = ""
    command: str = ""
    args: list[_Scalar] = []
    env: dict[str, _Scalar | None] = {}
    cwd: str = "."
    url: str = ""
    headers: dict[str, _Scalar] = {}
    disabled: bool = False
    enabled: bool = True


def read(file: Path, skip: list[str], *, prefixed: bool) -> dict[str, Entry]:
    """By the names that the file gives them."""
    servers = _servers(file)
    if unknown := sorted({*skip} - servers.keys()):
        raise ConfigError(f"{file} has no server named {unknown[0]!r} to skip.")
    entries: dict[str, Entry] = {}
    for name, written in servers.items():
        try:
            entry = None if name in skip else _entry(name, written, _project(file), prefixed)
        except ValueError as error:
            raise ConfigError(
                f"{file}: {name}: {error}. Nothing was imported. --skip leaves a server out."
            ) from None
        if entry is None:
            continue
        if any(other.name == entry.name for other in entries.values()):
            raise ConfigError(f"{file}: two servers would be named {entry.name}. Rename one.")
        entries[name] = entry
    if not entries:
        raise ConfigError(f"{file} has no server to import.")
    return entries


def _servers(file: Path) -> dict[str, Any]:
    try:
        document = json.loads(file.read_bytes())  # as bytes, a BOM and UTF-16 are understood
    except UnicodeDecodeError:
        raise ConfigError(f"{file}: this is not UTF-8. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg}"
        if error.doc.startswith(("//", "/*"), error.pos):
            cause = "JSON has no comments. Import a copy without them"
        elif re.match(r",\s*[}\]]", error.doc[error.doc.rfind(",", 0, error.pos + 1) :]):
            cause = "JSON has no comma before a closing bracket. Import a copy without it"
        raise ConfigError(f"{file}, line {error.lineno}: {cause}.") from None
    for keys in (["mcpServers"], ["servers"], ["mcp", "servers"]):
        found = document
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        if isinstance(found, dict):
            return found
    raise ConfigError(f'{file} has no "mcpServers" or "servers" object at its top.')


def _entry(name: str, written: Any, project: Path, prefixed: bool) -> Entry | None:
    server = _parse(written)
    if reason := _reason_to_skip(server):
        say(f"Skipped {name}: {reason}.")
        return None
    if "envFile" in written:
        raise ValueError('envFile is not read. Put its variables under "env"')
    if bool(server.command) == bool(server.url):
        raise ValueError('it needs either "command" or "url"')
    if ignored := sorted(written.keys() - {*_Server.model_fields, *_URL_KEYS}):
        say(f"{name}: left out {', '.join(ignored)}. The gateway's rules decide what may run.")

    def text(value: _Scalar) -> str:
        return _translate(value if isinstance(value, str) else json.dumps(value), project)

    name = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-_")[:64] or name
    prefix = f"{name[:31]}_" if prefixed else ""
    if server.url:
        headers = {key: text(value) for key, value in server.headers.items()}
        return Entry(name, url=text(server.url), headers=headers, prefix=prefix)
    return Entry(
        name,
        command=[text(word) for word in (server.command, *server.args)],
        env={key: text(value) for key, value in server.env.items() if value is not None},
        cwd=project / Path(text(server.cwd)).expanduser(),
        prefix=prefix,
    )


def _parse(written: Any) -> _Server:
    if not isinstance(written, dict):
        raise ValueError("it must be an object")
    fields = {"url" if key in _URL_KEYS else key: value for key, value in written.items()}
    try:
        return _Server.model_validate({k: v for k, v in fields.items() if v is not None})
    except ValidationError as error:  # its own text would quote the value, which may be a secret
        fault = error.errors()[0]
        raise ValueError(f"{fault['loc'][0]}: {fault['msg']}") from None


def _reason_to_skip(server: _Server) -> str | None:
    words = [PurePath(str(word)).stem for word in (server.command, *server.args)]
    has_our_token = any(re.search(r"\bdg_|DRAFTGATE_", str(v)) for v in server.headers.values())
    if server.disabled or not server.enabled:
        return "it is disabled"
    if has_our_token or ("draftgate" in words and "mcp" in words[words.index("draftgate") :]):
        return "it is draftgate itself"
    if server.type == "sse" or (not server.type and re.search(r"/sse/?(\?|$)", server.url)):
        return "it uses the old SSE transport, so it stays ungated. Add its streamable HTTP URL"
    return None


def _project(file: Path) -> Path:
    """The folder in which the client would start these servers."""
    if file.name == ".mcp.json":
        return file.parent
    if file.parent.name in (".vscode", ".cursor") and file.parents[1] != Path.home():
        return file.parents[1]
    return Path.cwd()


def _translate(text: str, project: Path) -> str:
    """The clients' variables, as the config writes them."""
    known = {
        "workspaceFolder": str(project),
        "workspaceFolderBasename": project.name,
        "userHome": str(Path.home()),
        "pathSeparator": os.sep,
        "/": os.sep,
    }

    def variable(found: re.Match[str]) -> str:
        name = found[1].removeprefix("env:")
        if found[1] not in known and not re.fullmatch(r"\w+(:-.*)?", name):
            raise ValueError(
                f"only its client can fill in {found[0]}. Write the value, or ${{VAR}}"
            )
        return known.get(found[1], f"${{{name}}}")

    return re.sub(r"\$\{([^}]*)\}", variable, text)
