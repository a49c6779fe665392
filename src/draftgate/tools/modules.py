"""The users' code that a config names: importing it, and knowing which files it is in."""

import ast
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from draftgate.authoring import ToolDefinition
from draftgate.config import Config
from draftgate.core.lint import suggest
from draftgate.errors import ConfigError

T = TypeVar("T")


def import_from(config: Config, name: str, kind: type[T], what: str) -> tuple[ModuleType, list[T]]:
    """A module that is importable from the config's folder, and what it holds of this kind."""
    folder = config.path.parent
    if not name.startswith("draftgate.") and str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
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
) -> tuple[Path, ...]:
    """Where an agent could read the gateway's secrets, or change what the gateway does."""
    paths = [config.path, config.state_folder, config.key_file, *_code(config, modules)]
    paths += (Path(inspect.getfile(inspect.unwrap(tool.function))) for tool in tools)
    if (database := config.database_url.removeprefix("sqlite:///")) != config.database_url:
        paths += (Path(database + suffix) for suffix in ("", "-wal", "-shm", ".lock"))
    # Of a symbolic link, both the link and what it leads to.
    resolved = (
        one for path in paths for one in (path.parent.resolve() / path.name, path.resolve())
    )
    return tuple(dict.fromkeys(resolved))


def _code(config: Config, modules: Iterable[str]) -> Iterator[Path]:
    """The packages of these modules and of draftgate, and all imported from beside the config."""
    folder = config.path.parent
    named = {"draftgate", *(name.partition(".")[0] for name in modules)}
    for name, module in list(sys.modules.items()):
        spec = None if "." in name else getattr(module, "__spec__", None)
        for place in filter(
            None, (spec and (spec.submodule_search_locations or [spec.origin])) or ()
        ):
            path = Path(place)
            if name in named or (path.is_absolute() and path.parent == folder):
                # A package of the same name, or compiled code, would be imported in its place.
                yield from (path, path.parent / name)
                if path.suffix == ".py":
                    yield path.parent / "__pycache__"
