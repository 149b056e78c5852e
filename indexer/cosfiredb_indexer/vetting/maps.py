"""What is vetted, and what comes of it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cosfiredb.images.reading import Footprint, SkyImage
from cosfiredb.sky import separation_deg
from cosfiredb_indexer.vetting.traits import MapTraits


@dataclass(frozen=True, eq=False)
class Map:
    """A mosaic or a cutout.

    Attributes
    ----------
    open
        Opens the file anew; the caller closes it. None for a map that is not at hand.
    """

    path: str
    traits: MapTraits
    footprint: Footprint | None
    open: Callable[[], SkyImage] | None


def share_centre(first: Footprint | None, second: Footprint | None, radii: float = 0.02) -> bool:
    """Whether two maps' centres lie within this share of the larger one's radius."""
    if first is None or second is None:
        return False
    apart = separation_deg(first.ra_deg, first.dec_deg, second.ra_deg, second.dec_deg)
    return bool(apart <= radii * max(first.radius_deg, second.radius_deg))


@dataclass
class Verdict:
    """Each map is used, passed over or refused. Every text is one line that names its file.

    Attributes
    ----------
    used
        The maps to cut from, in the order given.
    passed_over
        By path, why another map of the same sky is used in its place. This is no error.
    refused
        By path, why nothing may be stored from a map, and the remedy.
    second_choice
        By path, the used maps that should serve only where no other has data, and why.
    winners
        The maps that others were passed over for. They may be earlier ones.
    notes
        By path, what is odd about a used map.
    """

    used: list[Map] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    second_choice: dict[str, str] = field(default_factory=dict)
    winners: set[Map] = field(default_factory=set)
    notes: dict[str, str] = field(default_factory=dict)

    def pass_over(self, loser: Map, winner: Map, reason: str) -> None:
        self.passed_over[loser.path] = f"{loser.path} was passed over for {winner.path}: {reason}."
        self.winners.add(winner)

    def refuse_product(self, product: Map, reason: str) -> None:
        self.refused[product.path] = (
            f"{product.path} is not used: {reason}. Give the total-intensity image of that sky."
        )

    def keeps(self, candidate: Map) -> bool:
        return candidate.path not in self.passed_over and candidate.path not in self.refused
