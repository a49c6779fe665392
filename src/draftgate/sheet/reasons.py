"""The gateway's reasons in the reader's language.

It words and stores them in English, with the particulars filled in, so each is found by its shape.
"""

import re
from functools import cache

from draftgate.languages import N_, spoken
from draftgate.languages import gettext as _

# The first that fits is used. A `reason` within one is translated in its turn.
REASONS = (
    # Why an action stands as it does
    N_("The tool did not answer in time."),
    N_("The gateway stopped while the tool was running."),
    N_("Its agent claimed it, and has not said what came of it."),
    N_("The agent's tool raised an exception."),
    N_("The tool returned, but the target does not show it."),
    N_("The target shows another effect than the approved one."),
    N_("The target does not show it, and the request can no longer land."),
    N_('Denied by rule "%(rule)s".'),
    N_('Denied by budget "%(budget)s", which it exceeds.'),
    N_('%(name)s rejected the same request as %(action)s: "%(note)s"'),
    N_("%(name)s rejected the same request as %(action)s."),
    N_(
        "People have rejected %(count)s requests like this one in this run, lately %(action)s, "
        "so variations are denied too."
    ),
    N_("%(name)s is no longer active."),
    N_("%(name)s's grant no longer stands."),
    N_('The approvers no longer meet rule "%(rule)s".'),
    N_("The rules for %(tool)s were edited."),
    N_('Rule "%(rule)s" now applies, and is not met.'),
    N_("It would now count differently in a budget."),
    N_("A rule that now applies has another delay or use_within."),
    N_("Drafting again gave different %(parts)s."),
    N_("Drafting again was refused (%(why)s)."),
    N_("The identical action %(action)s turned out to have happened."),
    N_("The identical action %(action)s answered with an error."),
    N_("The gateway was held up, and sent nothing."),
    N_("It did not run."),
    N_("%(name)s found that it did not happen."),
    N_("The tool returned after the action was resolved as not having happened."),
    N_("The database was restored from a backup, and this may have run since that was taken."),
    N_("No node has this version of the tool, to ask."),
    N_("Sending it again did not work. %(reason)s"),
    N_("The result was not kept: it is over %(most)s bytes."),
    N_("The result was not kept: it is nested too deeply."),
    N_("The result was not kept: it cannot be written as JSON."),
    # Why a person's request was refused
    N_("Only an admin may manage other people."),
    N_("Only an admin may pause or resume writes."),
    N_("Only an admin may see failed notices."),
    N_("Only an auditor or an admin may see this."),
    N_("%(name)s has rejected this action."),
    N_("%(name)s is not a name: use up to 128 letters, digits and . @ + - _"),
    N_("roles are in lower case: write %(role)s"),
    N_("%(word)s is a word for rules, not a role to hold"),
    N_("%(email)s is not a mail address: write one, as in name@example.com"),
    N_(
        "%(name)s already exists (%(traits)s). Choose another name, or use `draftgate user "
        "roles`, `draftgate user email` or `draftgate user enable`."
    ),
    N_("choose from 1 to %(most)s"),
    N_("%(name)s has already broken the glass."),
    N_("%(name)s has already asked to undo this action."),
    N_('Rule "%(rule)s" lets none of your roles skip it. It must be met first.'),
    N_(
        "An identical action has happened, or may have. If this one is wanted too, propose it "
        "again, and a person will decide."
    ),
    N_(
        "The action has been tried again since that finding. Look in the target again, and "
        "write a new note."
    ),
    N_(
        "The tool is still running, and may yet write. Resolve it once the tool has stopped, or"
        " once the process that runs it has been killed."
    ),
    N_("An earlier attempt has returned since, so it did happen."),
    N_("It is still running, or being confirmed. Undo it once that is over."),
    N_('Budget "%(budget)s" has no room for it any more. Propose it again.'),
    N_("Another grant has been made from this action."),
    N_("say why this cannot wait for its approvers"),
    N_("say what you found"),
    N_("say what you found in the target"),
    N_("it gives the parameters that the action already has"),
    N_("part of it is masked. Leave it as it is, or give it whole"),
    N_("it must be from 1 to %(most)s"),
    N_("%(name)s has rejected those values. The action is as it was."),
    N_("%(reason)s The action is as it was."),
)
_LONGEST = 2000  # characters; a longer text is a tool's own, or quotes a long note


def translated(reason: str) -> str:
    """Any other text, such as a tool's own words, stays as it is."""
    if spoken() == "en" or len(reason) > _LONGEST:
        return reason
    for words in REASONS:
        if found := _shape_of(words).fullmatch(reason):
            parts = found.groupdict()
            if "reason" in parts:
                parts["reason"] = translated(parts["reason"])
            return _(words) % parts
    return reason


@cache
def _shape_of(words: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"%\\\((\w+)\\\)s", r"(?P<\1>.+?)", re.escape(words)), re.DOTALL)
