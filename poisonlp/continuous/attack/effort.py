"""How long a search may go on, and when it is done."""

from dataclasses import dataclass, field, replace

import numpy as np

from poisonlp.continuous.inputs import moderate
from poisonlp.continuous.tolerances import PROVEN
from poisonlp.lp.watch import Watch

DEFAULT_WORK = 2.0  # counted from the sizes of the problems, so that results repeat; a unit is about a second
OVERDRAFT = 1.0  # to finish a bound that was begun
LEAST_WORK = 0.15  # what each of many searches gets


@dataclass(eq=False)
class Effort:
    gap: float = PROVEN
    work: float = DEFAULT_WORK
    watch: Watch = field(default_factory=Watch)
    thoroughness: float = 1.0  # a factor on the number of shifts that are tried in search of a good one
    spent: float = 0.0

    @staticmethod
    def asked(gap: float | None, time_limit: float | None) -> "Effort":
        """Either option lifts the default limit on work."""
        seconds = None if time_limit is None else moderate("time_limit", time_limit, above=0)
        wanted = PROVEN if gap is None else max(moderate("gap", gap, least=0, most=1), PROVEN)
        work = DEFAULT_WORK if gap is None and seconds is None else np.inf
        return Effort(wanted, work, Watch.start(seconds))

    def share(self, searches: int) -> "Effort":
        """An effort for one of this many searches that are still to come."""
        seconds = self.watch.seconds_left
        deadline = (
            self.watch.deadline if np.isinf(seconds) else self.watch.deadline - seconds * (1 - 1 / searches)
        )
        watch = replace(self.watch, deadline=deadline)
        return Effort(self.gap, max(self.work / searches, LEAST_WORK), watch, self.thoroughness / searches)

    def extend(self, work: float) -> None:
        self.work += work

    def spend(self, work: float) -> None:
        self.work -= work
        self.spent += work

    @property
    def available(self) -> float:
        return min(self.work + OVERDRAFT, self.watch.seconds_left)

    def affords(self, work: float) -> bool:
        return work <= self.work + OVERDRAFT and not self.is_late()

    def take(self, work: float) -> bool:
        """Spend this much, if it can be afforded."""
        self.spend(work)
        return self.affords(0)

    def is_late(self) -> bool:
        return self.watch.expired

    def is_spent(self) -> bool:
        return self.work <= 0 or self.is_late()
