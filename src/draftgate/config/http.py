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
    """The user's name, in which `${NAME}` is filled in."""
    password: str = ""
    """The password, usually as `${NAME}`."""


class ApiSettings(Section):
    """What the requests to one API share."""

    url: str
    """Goes in front of each request's `url`."""
    headers: dict[str, str] = {}
    """Sent with each request, unless that sets the same name."""
    query: Table = {}
    """Added to each request's query, unless that sets the same name."""
    basic_auth: BasicAuth | None = None
    """The credentials for HTTP basic authentication."""
    proxy: str | None = None
    """An HTTP proxy, for `HTTPS_PROXY` and its like are ignored."""
    encoding: Encoding = "json"
    """How bodies are written."""
    idempotency_header: str | None = None
    """The header that carries the action's idempotency key on a write."""
    refused_on: Refusals = sorted([*TURNED_AWAY, 412, 422, 428])
    """The 4xx statuses by which this API means that it did nothing."""


class RequestSettings(Section):
    api: str | None = None
    """The name of one of `http_apis`, which for a step is by default its tool's."""
    url: str
    """A template of the path under the API's `url`, or of the whole URL if there is no `api`."""
    query: Table = {}
    """Templates of the query's values."""
    headers: dict[str, str] = {}
    """Templates of the headers' values."""
    body: JsonValue = None
    """A template of the body."""
    encoding: Encoding | None = None
    """How the body is written, by default as its API says or else as JSON."""


class LookSettings(RequestSettings):
    """A request that changes nothing. Some APIs search by POST."""

    method: Literal["GET", "HEAD", "POST"] = "GET"
    """The HTTP method of the request, which you vouch changes nothing."""


class ChangeSettings(Section):
    before: JsonValue
    """A template of the value as it is now."""
    after: JsonValue
    """A template of the value as it will be."""


class DraftSettings(LookSettings):
    state: Table = {}
    """Templates of what must still hold just before the write."""
    facts: Table = {}
    """Templates of what rules need to know."""
    changes: dict[str, ChangeSettings] = {}
    """The value of each field before and after, for approvers."""
    may_be_absent: bool = False
    """Whether a 404 or 410 is an answer, and does not refuse the draft."""


class VerifySettings(LookSettings):
    find: str | None = None
    """A CEL expression whose value becomes `answer.found`."""
    done_when: str
    """A CEL condition that holds if the write is there."""
    absent_when: str | None = None
    """A CEL condition that holds if the write is not there, which is tried first."""
    wrong_when: str | None = None
    """A CEL condition that holds if another effect is there, which is tried last."""
    evidence: Table = {}
    """Templates of what the action keeps as evidence, by default the status."""


class WriteSettings(RequestSettings, Stated):
    """A tool's own request, or its undo's."""

    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    """The HTTP method."""
    idempotency_header: str | None = None
    """The header that carries the idempotency key, in place of the API's."""
    refused_on: Refusals | None = None
    """The 4xx statuses that mean that nothing happened, in place of the API's."""
    settles_within: Duration | None = None
    """How long a request may still take effect after the tool has stopped, without which a write
    that is not found never becomes `failed`."""
    key_lasts: Duration | None = None
    """How long the target remembers an idempotency key, by default an hour."""
    concurrency: int | None = Field(default=None, ge=1)
    """How many of its actions one node runs at once, by default 100."""
    summary: str = ""
    """A template of the one line that approvers read first."""
    verify: VerifySettings | None = None
    """A request that looks for the write in the target."""


class HttpToolSettings(WriteSettings, Declared):
    input_schema_file: str | None = None
    """A file beside the config that holds the schema, in place of `input_schema`."""
    slashes_in: list[str] = []
    """The parameters that may hold `/` in a path."""
    colons_in: list[str] = []
    """The parameters that may hold `:` at the end of a path."""
    scope: list[str] = []
    """Templates of what it touches, where actions that share one take turns."""
    sends_to: list[str] = []
    """Templates of who receives the data."""
    draft: DraftSettings | None = None
    """A request that reads the target on a proposal, and again just before the write."""
    undo: WriteSettings | None = None
    """The request that undoes it, which a person may propose."""

    @model_validator(mode="after")
    def _has_one_schema(self) -> Self:
        if {"input_schema", "input_schema_file"} <= self.model_fields_set:
            raise ValueError("give either input_schema or input_schema_file")
        return self
