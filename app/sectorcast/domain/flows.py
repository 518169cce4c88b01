"""Traffic flows: the flights that a regulation or a traffic volume covers, by airport and airline."""

from typing import Annotated

import msgspec

# An airport or airline code, or the prefix of an ICAO code followed by `*`.
CodePattern = Annotated[str, msgspec.Meta(pattern=r"^(?:[A-Za-z0-9]{2,8}|[A-Za-z0-9]{0,8}\*)$")]
CodePatterns = Annotated[tuple[CodePattern, ...], msgspec.Meta(min_length=1, max_length=2000)]


class Flow(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The flights that match one code in each of the given lists. A code may end in `*`."""

    adep: CodePatterns | None = None
    ades: CodePatterns | None = None
    airlines: CodePatterns | None = None

    def __post_init__(self) -> None:
        if self.adep is None and self.ades is None and self.airlines is None:
            raise ValueError("expected at least one of adep, ades, airlines; got none")


class Flows(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The flights that match a flow of `include` (all flights if it is empty) and no flow of `exclude`."""

    include: Annotated[tuple[Flow, ...], msgspec.Meta(max_length=200)] = ()
    exclude: Annotated[tuple[Flow, ...], msgspec.Meta(max_length=200)] = ()
