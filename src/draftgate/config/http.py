"""`[http_apis.NAME]` and `[http_tools.NAME]`. Their templates are checked as tools are built."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from draftgate.config.sections import Declared, Section, Stated
from draftgate.core.durations import Duration

# Each says that the request was not acted on.
TURNED_AWAY = (400, 401, 403, 404, 405, 406, 407, 411, 413, 414, 415, 429, 431)


def _check_refusals(statuses: list[int]) -> list[int]:
    if not all(400 <= status < 500 for status in statuses):
        raise ValueError("only a status from 400 to 499 can show that nothing happened")
    return statuses


Encoding = Literal["json", "form"]
Refusals = Annotated[list[int], AfterValidator(_check_refusals)]
Table = dict[str, JsonValue]


class BasicAuth(Section):
    user: str
    password: str = ""


class ApiSettings(Section):
    """What the requests to one API share."""

    url: str
    headers: dict[str, str] = {}
    query: Table = {}
    basic_auth: BasicAuth | None = None
    proxy: str | None = None
    encoding: Encoding = "json"
    idempotency_header: str | None = None
    refused_on: Refusals = sorted([*TURNED_AWAY, 412, 422, 428])


class RequestSettings(Section):
    api: str | None = None
    url: str
    query: Table = {}
    headers: dict[str, str] = {}
    body: JsonValue = None
    encoding: Encoding | None = None


class LookSettings(RequestSettings):
    """A request that changes nothing. Some APIs search by POST."""

    method: Literal["GET", "HEAD", "POST"] = "GET"


class ChangeSettings(Section):
    before: JsonValue
    after: JsonValue


class DraftSettings(LookSettings):
    state: Table = {}
    facts: Table = {}
    changes: dict[str, ChangeSettings] = {}
    may_be_absent: bool = False


class VerifySettings(LookSettings):
    find: str | None = None
    done_when: str
    absent_when: str | None = None
    wrong_when: str | None = None
    evidence: Table = {}


class WriteSettings(RequestSettings, Stated):
    """A tool's own request, or its undo's."""

    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    idempotency_header: str | None = None
    refused_on: Refusals | None = None
    settles_within: Duration | None = None
    key_lasts: Duration | None = None
    concurrency: int | None = Field(default=None, ge=1)
    summary: str = ""
    verify: VerifySettings | None = None


class HttpToolSettings(WriteSettings, Declared):
    input_schema_file: str | None = None
    slashes_in: list[str] = []
    colons_in: list[str] = []
    scope: list[str] = []
    sends_to: list[str] = []
    draft: DraftSettings | None = None
    undo: WriteSettings | None = None

    @model_validator(mode="after")
    def _has_one_schema(self) -> Self:
        if {"input_schema", "input_schema_file"} <= self.model_fields_set:
            raise ValueError("give either input_schema or input_schema_file")
        return self
