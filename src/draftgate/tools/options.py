"""What an author may say of a tool, and what is assumed where they say nothing."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
)

from draftgate.core.durations import Seconds
from draftgate.errors import ConfigError
from draftgate.names import TOOL_NAME
from draftgate.states import Effect, Risk
from draftgate.tools.faults import first_fault

_Texts = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: (given,) if isinstance(given, str) else given)
]


class Traits(BaseModel):
    model_config = ConfigDict(extra="forbid")

    risk: Risk = "high"
    effect: Effect = "irreversible"
    idempotent: bool = False
    timeout: Seconds = timedelta(seconds=120)
    settles_within: Seconds | None = None
    key_lasts: Seconds = timedelta(hours=1)
    concurrency: int = Field(default=100, ge=1)
    affected: str | None = None
    worst_case: str | None = None
    never: _Texts = ()
    sensitive: _Texts = ()

    @field_serializer("timeout")
    def _for_asyncio(self, timeout: timedelta) -> float:
        return timeout.total_seconds()

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise ConfigError(first_fault(error)) from None


class Options(Traits):
    name: str = Field(pattern=TOOL_NAME)
    version: str | None = None
