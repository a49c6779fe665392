"""Lists and requirements, as a sentence has them."""

from collections.abc import Iterable, Sequence

from draftgate.core.people import REQUESTER


def listed(words: Iterable[str], last: str = "and", most: int = 8) -> str:
    *others, final = every = list(words) or ["nobody"]
    if len(every) > most:
        others, final = every[:most], f"{len(every) - most} more"
    return f"{', '.join(others)} {last} {final}" if others else final


def quoted(names: Iterable[str], last: str = "and") -> str:
    return listed((f'"{name}"' for name in names), last)


def spell_need(roles: Sequence[str], quorum: int, distinct: bool) -> str:
    who = listed(("the requester" if one == REQUESTER else one for one in roles), "or")
    if list(roles) == [REQUESTER]:
        return who
    return f"{quorum} of {who}" + (" (distinct)" if distinct else "")
