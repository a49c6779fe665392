"""One exception for each reason to refuse, the same whether the gateway is embedded or remote.

A problem's docstring is its default `detail`, so it says what to do next.
"""

from inspect import cleandoc
from typing import TYPE_CHECKING, Any, ClassVar

from draftgate.states import Code

if TYPE_CHECKING:
    from draftgate.views import ActionView


class DraftgateError(Exception):
    """The root of everything that draftgate raises."""


class ConfigError(DraftgateError):
    """The config, a tool, the key or the database is not fit to start with."""


class Unproven(DraftgateError):
    """A log, an export or a receipt does not verify. The message says where it fails."""


class Problem(DraftgateError):
    """The gateway refused the request."""

    code: str = "error"
    status: ClassVar[int] = 500
    action: "ActionView | None" = None
    """The action as it last stood, when the client raises this while following one."""
    _by_code: ClassVar[dict[str, type["Problem"]]] = {}

    def __init_subclass__(cls, code: str, status: int = 409) -> None:
        cls.code, cls.status = str(code), status
        Problem._by_code[code] = cls

    def __init__(self, detail: str | None = None, **extra: Any) -> None:
        self.detail = detail or self.advice()
        self.extra = extra
        """Further members of the RFC 9457 document, such as `action_id` or `field`."""
        super().__init__(self.detail)

    @property
    def members(self) -> dict[str, Any]:
        """What a program is told, as in the RFC 9457 document."""
        return {**self.extra, "code": self.code, "detail": self.detail}

    @classmethod
    def advice(cls) -> str:
        return " ".join(cleandoc(cls.__doc__ or cls.code).split())

    @staticmethod
    def for_code(code: str) -> type["Problem"]:
        return Problem._by_code.get(code, Problem)

    @staticmethod
    def for_action(
        action_id: str, code: str, error: str | None, replaced_by: str | None = None
    ) -> "Problem":
        """The reason why an action ended as it did."""
        kind, link = Problem.for_code(code), {"replaced_by": replaced_by} if replaced_by else {}
        stop = "" if error and error.endswith((".", "!", "?", '"')) else "."
        return kind(
            f"{error}{stop} {kind.advice()}" if error else None, action_id=action_id, **link
        )


class Unauthenticated(Problem, code="unauthenticated", status=401):
    """Send a valid token as `Authorization: Bearer TOKEN`. `draftgate token create` makes one."""


class Forbidden(Problem, code="forbidden", status=403):
    """You may not do this to this action."""


class SelfApproval(Problem, code="self_approval", status=403):
    """You requested this action, so someone else must approve it."""


class RolesLapsed(Problem, code="roles_lapsed", status=403):
    """The roles that your groups give you have lapsed. Sign in to the inbox again, through the
    provider, to renew them."""


class ReviewOverdue(Problem, code="review_overdue", status=403):
    """The review of your last break-glass is overdue. Someone else must close it first."""


class PasskeyRequired(Problem, code="passkey_required", status=403):
    """This must be signed with a passkey. Do it in the inbox."""


class PasskeyRefused(Problem, code="passkey_refused", status=403):
    """The passkey's answer was not accepted. Try again."""


class SignInRefused(Problem, code="sign_in_refused", status=403):
    """You were not signed in. Ask whoever runs this gateway."""


class ToolDisabled(Problem, code="tool_disabled", status=403):
    """This tool is switched off. Do not do it another way."""


class NotFound(Problem, code="not_found", status=404):
    """There is no such action, or you may not see it. Check the id."""


class CursorLost(Problem, code="cursor_lost", status=410):
    """The log no longer begins with the events that this cursor has passed, as after a restore.
    Keep those that you have, and go on from the cursor in `resume`."""


class UnknownTool(Problem, code="unknown_tool", status=404):
    """There is no such tool. `GET /v1/tools` lists the ones that you can use."""


class ApprovalRequired(Problem, code="approval_required"):
    """The action is still waiting for people. Wait for their decision."""


class NotFinished(Problem, code="not_finished"):
    """The action is approved and has not finished. Wait for it; do not propose it again."""


class PreviewOnly(Problem, code="preview_only"):
    """The gateway does not run this tool. A person does the write by hand, and marks it done."""


class OverBudget(Problem, code="over_budget"):
    """The budget has no room for it any more. Propose it again."""


class RevealRequired(Problem, code="reveal_required"):
    """A sensitive value masks another parameter too. Reveal it in the inbox, and then decide."""


class ApprovalMismatch(Problem, code="approval_mismatch"):
    """This differs from the stored action. Send the same content, or propose a new action."""


class AlreadyDecided(Problem, code="already_decided"):
    """The action has already been decided."""


class AlreadyClaimed(Problem, code="already_claimed"):
    """Another caller has claimed the action. Do not run it: wait for its outcome."""


class TooLarge(Problem, code="too_large", status=413):
    """The request is larger than the gateway accepts. Send less."""

    @classmethod
    def body(cls, limit: int) -> "TooLarge":
        return cls(f"The body is over {limit} bytes. Send less.")


class InvalidInput(Problem, code="invalid_input", status=422):
    """The input does not fit. Correct it and send it again."""

    @classmethod
    def at(cls, field: str, why: str, **extra: Any) -> "InvalidInput":
        return cls(f"{field}: {why}", field=field, **extra)

    @classmethod
    def among(cls, faults: list[tuple[str, str]]) -> "InvalidInput":
        """Several fields, each with what is wrong with it."""
        errors = [{"field": field, "message": why} for field, why in faults]
        detail = "; ".join(f"{field}: {why}" for field, why in faults)
        return cls(detail, field=faults[0][0], errors=errors)


class DraftRefused(Problem, code="draft_refused", status=422):
    """The tool cannot draft this action."""


class RateLimited(Problem, code="rate_limited", status=429):
    """Too many requests have asked a person in the past hour. Try again later."""


class Unavailable(Problem, code="unavailable", status=503):
    """The gateway cannot answer just now. Sending the same request again is safe."""


class ExecutionRefused(Problem, code=Code.EXECUTION_REFUSED):
    """The target did nothing. The action can be retried until its approval expires."""


class LostInRestore(Problem, code=Code.LOST_IN_RESTORE):
    """The database was restored while the action waited for people. Nothing ran. Propose it again,
    with a new `call_id` if it had one."""


class ResultUnknown(Problem, code=Code.RESULT_UNKNOWN):
    """The write may or may not have happened. Do not repeat it: a person must check the target
    and resolve the action."""


class VerificationFailed(ResultUnknown, code=Code.VERIFICATION_FAILED):
    """The target does not show the expected effect. Do not repeat the write: a person must check
    the target and resolve the action."""


class AnsweredWithError(Problem, code="answered_with_error"):
    """The tool answered with an error, which is in the action's `result`. A write may have had
    its effect all the same, so check the target before repeating it."""


class NoResult(Problem, code="no_result"):
    """The action has run, and its result was not kept. Do not repeat it."""


class Erased(NoResult, code="erased"):
    """The action is finished, and its content was erased. Nothing ran just now. Do not repeat
    what has run."""


class ApprovalDenied(Problem, code=Code.APPROVAL_DENIED):
    """A person rejected this action. Do not ask again."""


class PolicyDenied(Problem, code=Code.POLICY_DENIED):
    """Policy does not allow this action. Nothing ran."""


class ApprovalExpired(Problem, code=Code.APPROVAL_EXPIRED):
    """The action expired before it could run. Propose it again if it is still wanted."""


class Cancelled(Problem, code=Code.CANCELLED):
    """The action was withdrawn. Propose it again if it is still wanted."""


class Amended(Problem, code=Code.AMENDED):
    """A person changed the values, and this action will never run. Follow its replacement, and do
    not propose the original again."""


class StateChanged(Problem, code=Code.STATE_CHANGED):
    """The target is no longer as it was when the action was drafted. Nothing ran. Propose it
    again to get a fresh draft."""


class ToolChanged(Problem, code=Code.TOOL_CHANGED):
    """The tool has changed since the action was drafted. Nothing ran. Propose it again."""


class PolicyChanged(Problem, code=Code.POLICY_CHANGED):
    """Policy asks for something else than when the action was drafted. Nothing ran. Propose it
    again."""


class AuthorityLost(Problem, code=Code.AUTHORITY_LOST):
    """Someone behind the action is disabled, or has lost a role or a passkey. Nothing ran. Propose
    it again."""


class RecordAltered(Problem, code=Code.RECORD_ALTERED):
    """The stored action was changed outside the gateway, so it will not run. Tell an admin."""
