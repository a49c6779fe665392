"""The hourly limit on how often one requester may ask a person."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from draftgate.errors import RateLimited

_WINDOW = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class Allowance:
    """The past hour's requests, by the minute, so that its size does not grow with the limit."""

    minutes: tuple[tuple[datetime, int], ...] = ()
    """The time of each minute's last request, and how many it had."""

    def spend(self, limit: int, now: datetime) -> "Allowance":
        minutes = [minute for minute in self.minutes if minute[0] > now - _WINDOW]
        excess = sum(count for _, count in minutes) - limit
        if excess >= 0:
            for last, count in minutes:
                if (excess := excess - count) < 0:
                    seconds = math.ceil((last + _WINDOW - now).total_seconds())
                    raise RateLimited(
                        f"This requester has asked people {limit} times in the past hour. "
                        f"Try again in {seconds} seconds.",
                        retry_after=seconds,
                    )
        same_minute = minutes and minutes[-1][0].timestamp() // 60 == now.timestamp() // 60
        earlier = minutes.pop()[1] if same_minute else 0
        return Allowance((*minutes, (now, earlier + 1)))
