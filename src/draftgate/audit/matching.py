"""Whether a stored action is the one that the log tells of.

Its MAC shows that the gateway wrote it, but not that it is the latest that the gateway wrote.
"""

from collections.abc import Iterator

from draftgate.audit.leaves import Story, phase_of
from draftgate.core.action import Action
from draftgate.core.outcomes import digest_of


def differences(action: Action | None, story: Story) -> Iterator[str]:
    """Each is a predicate of "the stored action". The story may be a part of the whole."""
    if action is None:
        yield "is missing"
        return
    if action.altered:
        yield "was changed outside the gateway"
        return
    if story.proposal and story.proposal.data.get("digest") != action.digest:
        yield "has other terms than the log's"
    if story.phase not in (None, phase_of(action.state)):
        yield f"is {action.state}, but {story.phase} in the log"
    if story.votes:
        approvers = action.approvers
        if any((name in approvers) is (vote is None) for name, vote in story.votes.items()):
            yield "has other approvers than the log's"
    if story.is_erased and not action.erased_at:
        yield "has been put back since it was erased"
    may_be_dropped = action.is_read or action.erased_at
    for part, logged in story.digests.items():
        found = digest_of(getattr(action, part), action.terms.salt)
        if found != logged and not (found is None and may_be_dropped):
            yield f"has another {part} than the log's"
