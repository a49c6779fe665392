"""What an author may say of a tool, and what is assumed where they say nothing."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from draftgate.errors import ConfigError
from draftgate.states import Effect, Risk
from draftgate.tools.faults import first_fault

_Sentences = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: (given,) if isinstance(given, str) else given)
]


class Traits(BaseModel):
    model_config = ConfigDict(extra="forbid")

    risk: Risk = "high"
    effect: Effect = "irreversible"
    idempotent: bool = False
    timeout: float = Field(default=120, gt=0)
    affected: str | None = None
    worst_case: str | None = None
    never: _Sentences = ()

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise ConfigError(first_fault(error)) from None


class Options(Traits):
    name: str = Field(pattern=r"^\w[\w.-]{0,127}$")
    version: str | None = None
