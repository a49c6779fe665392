"""Reading the servers out of an MCP client's JSON config."""

import json
import os
import re
import shutil
import unicodedata
from pathlib import Path, PurePath
from typing import Any

from pydantic import BaseModel, ValidationError

from draftgate.canonical import text_of
from draftgate.cli.mcp.entries import Entry, recognise
from draftgate.cli.output import say
from draftgate.errors import ConfigError

_URL_KEYS = ("serverUrl", "httpUrl")  # Windsurf's and Gemini's words for it
# As in a shell, where it is the whole value. In a script it is left to that script's shell.
_BARE_VARIABLE = re.compile(r"\A((?:[\w-]+[=:] ?)?(?:Bearer |Basic |Token )?)\$([A-Z_][A-Z\d_]*)\Z")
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
    servers = _servers(file, _document(file))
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


def _document(file: Path) -> Any:
    try:
        return json.loads(text_of(file.read_bytes(), file))
    except json.JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg}"
        if error.doc.startswith(("//", "/*"), error.pos):
            cause = "JSON has no comments. Import a copy without them"
        elif re.match(r",\s*[}\]]", error.doc[error.doc.rfind(",", 0, error.pos + 1) :]):
            cause = "JSON has no comma before a closing bracket. Import a copy without it"
        raise ConfigError(f"{file}, line {error.lineno}: {cause}.") from None


def _servers(file: Path, document: Any) -> dict[str, Any]:
    tops = [_at(document, *keys) for keys in (["mcpServers"], ["servers"], ["mcp", "servers"])]
    projects = _at(document, "projects") or {}  # where `claude mcp add` puts a server by default
    if not projects and all(top is None for top in tops):
        raise ConfigError(f'{file} has no "mcpServers" or "servers" object at its top.')
    servers = next(filter(None, tops), {})
    for folder in projects:
        own = _at(projects, folder, "mcpServers") or {}
        if Path(folder).resolve() == Path.cwd():
            if hidden := [name for name in own if servers.get(name, own[name]) != own[name]]:
                say(f"Left ungated: {', '.join(hidden)} of all projects. This one has its own.")
            servers |= own
        elif own:
            say(f"Left ungated: {', '.join(own)}, of {folder}. Import again from that folder.")
    return servers


def _at(found: Any, *keys: str) -> dict[str, Any] | None:
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else None


def _entry(name: str, written: Any, project: Path | None, prefixed: bool) -> Entry | None:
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

    name = _upstream_name(name)
    prefix = f"{name[:31]}_" if prefixed else ""
    if server.url:
        headers = {key: text(value) for key, value in server.headers.items()}
        return Entry(name, url=text(server.url), headers=headers, prefix=prefix)
    program, cwd = (
        text(server.command),
        (project or Path.cwd()) / Path(text(server.cwd)).expanduser(),
    )
    if re.match(r"[^$\s]+\s", program) and not (shutil.which(program) or (cwd / program).exists()):
        raise ValueError(
            '"command" names no program. If it is a whole command line, split it: keep the '
            'program there, and put each other word in "args"'
        )
    if project is None and "cwd" not in written:
        say(f"{name} will always start in {cwd}, whichever folder the client has open.")
    return Entry(
        name,
        command=[program, *map(text, server.args)],
        env={key: text(value) for key, value in server.env.items() if value is not None},
        cwd=cwd,
        prefix=prefix,
    )


def _upstream_name(name: str) -> str:
    letters = (one for one in unicodedata.normalize("NFKD", name) if not unicodedata.combining(one))
    return re.sub(r"[^A-Za-z0-9_-]+", "-", "".join(letters)).strip("-_")[:64] or name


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
    words = [str(word) for word in (server.command, *server.args)]
    before_mcp = words[: words.index("mcp")] if "mcp" in words and not recognise(words) else []
    has_our_token = any(re.search(r"\bdg_|DRAFTGATE_", str(v)) for v in server.headers.values())
    if server.disabled or not server.enabled:
        return "it is disabled"
    if has_our_token or any(PurePath(word).stem == "draftgate" for word in before_mcp):
        return "it is draftgate itself"
    if server.type == "sse" or (not server.type and re.search(r"/sse/?(\?|$)", server.url)):
        return "it uses the old SSE transport, so it stays ungated. Add its streamable HTTP URL"
    return None


def _project(file: Path) -> Path | None:
    """The folder in which the client would start these servers. None if any that it has open."""
    if file.name == ".mcp.json":
        return file.parent
    if file.parent.name in (".vscode", ".cursor") and file.parents[1] != Path.home():
        return file.parents[1]
    return None


def _translate(text: str, project: Path | None) -> str:
    """The clients' variables, as the config writes them."""
    known = {
        "userHome": str(Path.home()),
        "pathSeparator": os.sep,
        "/": os.sep,
    }

    if project:
        known |= {"workspaceFolder": str(project), "workspaceFolderBasename": project.name}

    def variable(found: re.Match[str]) -> str:
        if found[1].startswith("workspaceFolder") and not project:
            raise ValueError(
                f"this file is not one project's, so {found[0]} could be any folder. "
                "Import a copy that has the path in its place"
            )
        name = found[1].removeprefix("env:")
        if found[1] not in known and not re.fullmatch(r"\w+(:-.*)?", name):
            raise ValueError(
                f"only its client can fill in {found[0]}. Write the value, or ${{VAR}}"
            )
        return known.get(found[1], f"${{{name}}}")

    return re.sub(r"\$\{([^}]*)\}", variable, _BARE_VARIABLE.sub(r"\1${\2}", text))
