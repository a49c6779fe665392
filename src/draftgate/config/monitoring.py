"""`[monitoring]` in `draftgate.toml`."""

from typing import Literal

from pydantic import Field

from draftgate.config.sections import Section


class Monitoring(Section):
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning"] = "info"
    metrics_token: str | None = Field(default=None, min_length=1, repr=False)
    otlp_endpoint: str | None = Field(default=None, min_length=1, repr=False)
