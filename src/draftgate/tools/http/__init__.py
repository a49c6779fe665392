"""Tools that are HTTP requests, as `[http_tools.NAME]` states them.

The HTTP library is slow to import, so it is loaded only for a config that has such a tool.
"""

from typing import TYPE_CHECKING

from draftgate.config import Config, ToolSettings
from draftgate.tools import Tool
from draftgate.tools.http.names import at
from draftgate.tools.undoing import undo_name

if TYPE_CHECKING:
    from draftgate.tools.http.sending import Sender
    from draftgate.tools.http.tool import HttpTool


class HttpTools:
    """Building them needs no credential, so that rules can be checked where there are none."""

    def __init__(self, config: Config) -> None:
        self._config, self._has_credentials = config, False
        self._own: dict[str, HttpTool] = {}
        self._sender: Sender | None = None
        if config.http_tools:
            self._build(config)

    @property
    def tools(self) -> list[Tool]:
        return [tool for one in self._own.values() for tool in (one, one.undo) if tool]

    def require_credentials(self) -> None:
        """All of them before any request, for one API may answer with another's."""
        if self._has_credentials:
            return
        for name, tool in self._own.items():
            with self._config.blamed(), at(f"http_tools.{name}"):
                for request in tool.requests:
                    request.require_credentials()
        self._has_credentials = True

    async def close(self) -> None:
        if self._sender:
            await self._sender.close()

    def _build(self, config: Config) -> None:
        from draftgate.tools.http.credentials import Credentials
        from draftgate.tools.http.requests import Setting
        from draftgate.tools.http.sending import Sender
        from draftgate.tools.http.tool import HttpTool

        credentials = Credentials(config)
        self._sender = Sender(config.limits.result_bytes, credentials.hide)
        for name, stated in config.http_tools.items():
            setting = Setting(
                config.http_apis,
                stated.api,
                stated.slashes_in,
                stated.colons_in,
                credentials,
                self._sender,
                self.require_credentials,
            )
            own, undo = (config.tool.get(one, ToolSettings()) for one in (name, undo_name(name)))
            with at(f"http_tools.{name}"):
                self._own[name] = HttpTool(
                    name, stated, setting, config.path.parent, own.traits, undo.traits
                )
