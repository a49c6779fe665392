"""The users' code that a config names: importing it, and knowing which files it is in."""

import ast
import importlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from draftgate.authoring import ToolDefinition
from draftgate.config import Config
from draftgate.core.lint import suggest
from draftgate.errors import ConfigError
from draftgate.packing import Protected

T = TypeVar("T")


def import_from(config: Config, name: str, kind: type[T], what: str) -> tuple[ModuleType, list[T]]:
    """A module that is importable from the config's folder, and what it holds of this kind."""
    folder = config.path.parent
    if not name.startswith("draftgate."):
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # last, so that no file there stands in for a library
        _beside(folder, [name])
    try:
        module = importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            nearby = [file.stem for file in folder.glob("*.py")]
            raise ConfigError(f"there is no module {name!r}. {suggest(name, nearby)}") from None
        raise ConfigError(f"importing {name} raised {error!r}.") from error
    found = [value for value in vars(module).values() if isinstance(value, kind)]
    if not found and name in sys.stdlib_module_names:
        raise ConfigError(f"{name} is also a module of Python's own. Rename your file.")
    if not found:
        raise ConfigError(f"{name} ({module.__file__}) has no {what}.")
    return module, found


def syntax(code: Callable[..., Any] | ModuleType) -> str:
    """Source without its comments and formatting."""
    source = inspect.getsource(code)
    # An indented definition parses only inside a block. `unparse` is stabler than `dump` across
    # Python versions.
    is_indented = source[0].isspace() and not isinstance(code, ModuleType)
    return ast.unparse(ast.parse(f"if True:\n{source}" if is_indented else source))


def own_paths(
    config: Config, modules: Iterable[str], tools: Iterable[ToolDefinition[..., Any]]
) -> Protected:
    """Where an agent could read the gateway's secrets, or change what the gateway does."""
    secret = [config.state_folder, config.key_file]
    if (database := config.database_url.removeprefix("sqlite:///")) != config.database_url:
        secret += (Path(database + suffix) for suffix in ("", "-wal", "-shm", ".lock"))
    source = [config.path, *_places("draftgate")]
    schemas = (one.input_schema_file for one in config.http_tools.values())
    source += (config.path.parent / file for file in schemas if file)
    source += (Path(inspect.getfile(inspect.unwrap(tool.function))) for tool in tools)
    for name, place in users_code(config, modules):
        source += (place, place.parent / name)  # a package would be imported in a module's place
        if place.suffix == ".py":
            source.append(place.parent / "__pycache__")
    installed = [sys.prefix, sys.executable, sysconfig.get_path("stdlib")]
    installed += [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    installed += (entry for entry in sys.path if not Path(entry).is_dir())  # such as an archive
    return Protected(
        _resolved(secret), _resolved(source), _resolved(installed), _resolved(sys.path)
    )


def users_code(config: Config, modules: Iterable[str]) -> list[tuple[str, Path]]:
    """The packages of these modules, and all that is imported from beside the config, by name."""
    folder = config.path.parent
    modules = [name for name in modules if not name.startswith("draftgate.")]
    names = _beside(folder, modules).union(name.partition(".")[0] for name in modules)
    loaded = (name for name in list(sys.modules) if "." not in name)
    names.update(name for name in loaded if any(one.parent == folder for one in _places(name)))
    return [(name, place) for name in sorted(names) for place in _places(name)]


def _beside(folder: Path, modules: Iterable[str]) -> set[str]:
    """What these modules import from the folder, even inside a function that has not run yet."""
    found: set[str] = set()
    waiting = list(modules)
    while waiting:
        parts = waiting.pop().split(".")
        name = parts[0]
        if name in found or not (own := name and PathFinder.find_spec(name, [str(folder)])):
            continue
        places = _places(name)
        is_package = own.submodule_search_locations is not None
        if Path(folder / name if is_package else str(own.origin)).resolve() in _resolved(places):
            found.add(name)
            for file in (folder / f"{name}.py", *(folder / name).rglob("*.py")):
                waiting += _imports(file.read_bytes()) if file.is_file() else ()
        elif own.origin or Path(f"{folder.joinpath(*parts)}.py").exists():
            other = places[0] if places else "a module of Python's own"
            raise ConfigError(f"{name} in {folder} has the name of {other}. Rename your file.")
    return found


@cache
def _imports(source: bytes) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # it cannot be imported either
        return []
    return [
        alias.name if isinstance(node, ast.Import) else f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level)
        for alias in node.names
    ]


def _places(name: str) -> list[Path]:
    """The file of a top-level module, or the folders of a package. It is not imported."""
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
    places = (spec and (spec.submodule_search_locations or [spec.origin])) or ()
    return [Path(place) for place in places if place and Path(place).is_absolute()]


def _resolved(paths: Iterable[Path | str]) -> tuple[Path, ...]:
    """Of a symbolic link, both the link and what it leads to."""
    both = ((path.parent.resolve() / path.name, path.resolve()) for path in map(Path, paths))
    return tuple(dict.fromkeys(one for pair in both for one in pair))
