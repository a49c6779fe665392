"""What every adapter tells a model."""

from draftgate.client import Answer
from draftgate.errors import UnknownTool


def told(answer: Answer) -> str:
    """`Answer.text`, with what only an adapter knows to add."""
    if isinstance(answer.problem, UnknownTool):
        return (
            f"NOT RUN (unknown_tool): the gateway does not accept {answer.tool}. Tell the user "
            f"to add [agent_tools.{answer.tool}] to its config, or to name the tool in `free`."
        )
    if answer.has_result and answer.is_error:
        doubt = "answered with an error, and may or may not have had its effect. Do not repeat it."
        return f"ERROR: {answer.tool} {doubt}\n{answer.text}"
    return answer.text
