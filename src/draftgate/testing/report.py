"""What the checks found, for a program, for a reader and for a failing test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Literal, Self

from pydantic_core import to_jsonable_python

from draftgate.canonical import JsonObject
from draftgate.contract.markdown import block, code, json_block, page, table
from draftgate.contract.spelling import definition_digest
from draftgate.core.drafts import ToolSpec
from draftgate.core.masking import Masks
from draftgate.display import exact_json, visible

_METHOD = (
    "The tool ran behind a real gateway, on a throwaway database. One approver stood in for the "
    "config's rules, which `draftgate contract` shows. Effects were counted in the target, by the "
    "test's own function."
)


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    claim: str
    result: Literal["passed", "failed", "inconclusive", "not applicable", "not run"]
    """A check is inconclusive if it held, but the count was never seen to move."""
    effects: int | None = None
    """How far the count moved during it."""
    detail: str | None = None


@dataclass(frozen=True, slots=True)
class Report:
    tool: str
    tool_version: str
    """For an upstream's tool, the digest of its definition, as in its contract."""
    passed: bool
    checked_at: datetime
    draftgate_version: str
    method: str
    input: JsonObject
    findings: list[Finding]

    @classmethod
    def of(cls, tool: ToolSpec, input: JsonObject, findings: list[Finding]) -> Self:
        masks = Masks(tool.sensitive, input)
        return cls(
            tool=tool.name,
            tool_version=definition_digest(tool) or tool.version,
            passed=all(one.result in ("passed", "not applicable") for one in findings),
            checked_at=datetime.now(UTC).replace(microsecond=0),
            draftgate_version=metadata.version("draftgate"),
            method=_METHOD,
            input=masks.members(input),
            findings=[replace(one, detail=masks.value(one.detail)) for one in findings],
        )

    @property
    def failure(self) -> Finding | None:
        return next((one for one in self.findings if one.result == "failed"), None)

    def json(self) -> str:
        return exact_json(to_jsonable_python(self), indent=2) + "\n"

    def markdown(self) -> str:
        failure = self.failure
        return page(
            f"# Checks of {code(self.tool)}: {'passed' if self.passed else 'FAILED'}",
            f"Version {code(self.tool_version)}, checked at {self.checked_at.isoformat()} "
            f"by draftgate {self.draftgate_version}.",
            self.method,
            table(("Check", "Claim", "Effects", "Result"), map(_row, self.findings)),
            f"## Why {code(failure.check)} failed" if failure else "",
            block(failure.detail or "") if failure else "",
            "## Sample input",
            json_block(self.input),
        )


def _row(finding: Finding) -> tuple[str, ...]:
    # Only a failure quotes the tool, and that has a block of its own.
    remark = f". {finding.detail}" if finding.detail and finding.result != "failed" else ""
    effects = "" if finding.effects is None else str(finding.effects)
    return code(finding.check), finding.claim, effects, finding.result + remark


class CheckFailed(AssertionError):
    """A tool did not pass. `report` has every finding."""

    def __init__(self, report: Report) -> None:
        failure = report.failure
        cause = f" the check {failure.check}. {failure.detail}" if failure else "."
        super().__init__(visible(f"{report.tool} failed{cause}"))
        self.report = report


def writer_for(path: str | Path | None) -> Callable[[Report], object]:
    """Check the path before anything runs, and let no earlier pass outlive a run that breaks."""
    if path is None:
        return lambda report: None
    file = Path(path).absolute()
    render = {".md": Report.markdown, ".json": Report.json}.get(file.suffix.lower())
    if render is None:
        raise ValueError(f"The report's name must end in .md or .json, and {file.name!r} does not.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    return lambda report: file.write_text(render(report), encoding="utf-8")
