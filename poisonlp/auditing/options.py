"""The options of `certify` and of `audit`. `--help` reads them, so this needs no NumPy."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Protocol, TypedDict

from poisonlp.errors import InputError
from poisonlp.options.declaration import Option
from poisonlp.options.solving import FIRST, SEARCH, Keywords, Options, Settings

Progress = Callable[[int, int], None]
# Several numbers are any iterable, or one text with commas.
Numbers = Iterable[float] | str | None


def read_numbers(name: str, given: Numbers) -> Iterable[float] | None:
    if not isinstance(given, str):
        return given
    try:
        return [float(part) for part in given.split(",")]
    except ValueError as error:
        raise InputError(f"{name} takes numbers with commas between, not {given!r}") from error


class Cluster(Protocol):
    """A Dask cluster."""

    @property
    def scheduler_address(self) -> Any: ...


class Client(Protocol):
    """A Dask client."""

    @property
    def submit(self) -> Any: ...


class Listing(TypedDict, total=False):
    weakest: Annotated[int, Option(SEARCH, "How many of the weakest decisions are listed.", "N", 10, above=0)]


class Certifying(Listing, total=False):
    budget: Annotated[
        float | None,
        Option(FIRST, "Guarantee a value, if the rewards were changed by up to B in total.", "B", least=0),
    ]


class CertifyKeywords(Keywords, Certifying, total=False):
    """The keywords of `certify`. It takes those of `solve` too, so that one problem file serves both."""


class Auditing(Listing, total=False):
    budgets: Annotated[
        Numbers,
        Option(SEARCH, "The budgets at which a value is guaranteed. Default: six, to suit the log.", "X,.."),
    ]
    details: Annotated[
        int | None,
        Option(
            SEARCH,
            "How many of the cheapest targets get curves and learners. Default: 4, or 2 if large.",
            "N",
            least=0,
        ),
    ]
    margins: Annotated[
        Numbers,
        Option(SEARCH, "The margins on the cost curve. Default: up to the largest achievable.", "X,.."),
    ]
    radius_scales: Annotated[
        Numbers,
        Option(SEARCH, "The radius scales on the cost curve. Default: up to the largest achievable.", "X,.."),
    ]
    jobs: Annotated[
        int | None,
        Option(SEARCH, "Local workers. Default: every core, once the work is worth it.", "N", above=0),
    ]
    dask: Annotated[
        str | Cluster | Client | None,
        Option(SEARCH, "Run the solves on the Dask cluster with this scheduler.", "ADDRESS"),
    ]


class AuditKeywords(Settings, Options, Auditing, total=False):
    """The keywords of `audit`."""

    progress: Annotated[
        Progress | None, Option(None, "A function that takes the jobs done and the jobs known so far.")
    ]
