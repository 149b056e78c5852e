"""Choose among the mosaics of each field, and check the catalogue against those chosen."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from cosfiredb.errors import CosfireError
from cosfiredb.images.reading import SkyImage
from cosfiredb.sky import separation_deg
from cosfiredb_indexer.vetting import agreement
from cosfiredb_indexer.vetting.agreement import RowsOn
from cosfiredb_indexer.vetting.maps import Map, Verdict, share_centre
from cosfiredb_indexer.vetting.probing import PROBED_ROWS, CatalogueRows, Probe, probe
from cosfiredb_indexer.vetting.rivals import Evidence, Loss, Tie, compare, plainly_worse

_NESTED = 1.15  # a cone lies in another if it fits in one this much wider
_MOST_RIVALS = 16
_MOST_DIAGNOSED = 3
_RIGHT_MAP = "Give the total-intensity image that the catalogue was made from"
_NEGATIVE_REMEDY = (
    "It may be Stokes Q, U or V, or a Taylor term. Give the total-intensity image, "
    "or multiply this one by -1 if those are the sources wanted"
)


def vet_mosaics(
    maps: Sequence[Map], rows_on: RowsOn, *, earlier: Sequence[Map] = (), catalogue: str
) -> Verdict:
    """Decide which mosaics a catalogue's sources are cut from.

    Parameters
    ----------
    maps
        The mosaics given together. One without a WCS, or that cannot be opened, counts as used,
        so that cutting reports it.
    rows_on
        Returns a few hundred of the brightest rows in a map's `footprint`, brightest first, with
        `ra` and `dec` in degrees and perhaps `flux_mjy`, `peak_mjy` and `size_arcsec`. To try a
        mistake of frame or unit, it is also called with the footprint moved elsewhere.
    earlier
        Mosaics that stored sources were cut from. A plainly worse map of their sky is passed over.
    catalogue
        What messages call the catalogue.
    """
    vetting = _Vetting(rows_on, catalogue)
    placed = sorted((own for own in maps if own.footprint and own.open), key=lambda own: own.path)
    given = {own.path for own in maps}
    stored = [own for own in earlier if own.footprint and not own.traits.not_sky]
    stored = [own for own in stored if own.path not in given]
    rivals, overlapping = _neighbours(placed, stored)
    sky = [own for own in placed if not own.traits.not_sky]
    for mosaic in sky:
        vetting.check(mosaic)
    vetting.explain_no_rows(sky)
    vetting.choose(sky, rivals, set(stored))
    verdict = vetting.verdict
    for mosaic in maps:
        if reason := mosaic.traits.not_sky:
            verdict.refuse_product(mosaic, reason)
    for mosaic in placed:
        # A by-product is no error where the image that it belongs to is there too.
        if reason := mosaic.traits.not_sky or vetting.failed.get(mosaic):
            if mosaic.traits.not_sky:
                winners = filter(verdict.keeps, rivals[mosaic] + overlapping[mosaic])
            else:
                winners = filter(vetting.stands_in, rivals[mosaic])
            if winner := next(winners, None):
                del verdict.refused[mosaic.path]
                verdict.pass_over(mosaic, winner, reason)
    verdict.used = list(filter(verdict.keeps, maps))
    for texts in (verdict.notes, verdict.second_choice):
        for path in texts.keys() - {own.path for own in verdict.used}:
            del texts[path]
    return verdict


def _neighbours(
    maps: Sequence[Map], stored: Sequence[Map]
) -> tuple[dict[Map, list[Map]], dict[Map, list[Map]]]:
    """Return for each map those that lie in it or around it, and those that hold its centre."""
    everything = [*maps, *stored]
    cones = [own.footprint for own in everything if own.footprint]
    ra, dec, radius = np.reshape([(c.ra_deg, c.dec_deg, c.radius_deg) for c in cones], (-1, 3)).T
    order = np.argsort(dec, kind="stable")
    sorted_dec, widest = dec[order], radius.max(initial=0)
    rivals, overlapping = {}, {}
    for at, mosaic in enumerate(maps):
        band = order[slice(*np.searchsorted(sorted_dec, [dec[at] - widest, dec[at] + widest]))]
        band = np.sort(band[band != at])
        apart = separation_deg(ra[at], dec[at], ra[band], dec[band])
        small, large = np.minimum(radius[band], radius[at]), np.maximum(radius[band], radius[at])
        rivals[mosaic] = [everything[other] for other in band[apart + small <= _NESTED * large]]
        overlapping[mosaic] = [everything[other] for other in band[apart <= large]]
    return rivals, overlapping


class _Vetting:
    """The verdict as it grows, and the measurements that it rests on.

    Attributes
    ----------
    failed
        Why maps do not hold the catalogue's sources.
    """

    def __init__(self, rows_on: RowsOn, catalogue: str) -> None:
        self.verdict = Verdict()
        self.failed: dict[Map, str] = {}
        self._rows_on, self._catalogue = rows_on, catalogue
        self._probes: dict[tuple[Map, object], Probe] = {}
        self._unconfirmed: set[Map] = set()

    def stands_in(self, mosaic: Map) -> bool:
        """Whether a map is used, and can make up for one that lacks the catalogue's sources."""
        return self.verdict.keeps(mosaic) and mosaic not in self._unconfirmed

    def _evidence(self, mosaic: Map, within: Map) -> Evidence | None:
        """Probe a map at the rows of another. Return None if it cannot be read."""
        key = mosaic, within.footprint
        if key not in self._probes and mosaic.open:
            rows = CatalogueRows.of(self._rows_on(within))
            with suppress(CosfireError), mosaic.open() as image:
                self._probes[key] = probe(image, mosaic.traits, rows)
        return Evidence(mosaic.traits, self._probes[key]) if key in self._probes else None

    def check(self, mosaic: Map) -> None:
        """Refuse a map on which the catalogue's sources are plainly not."""
        assert mosaic.open
        rows = CatalogueRows.of(self._rows_on(mosaic))
        with suppress(CosfireError), mosaic.open() as image:
            found = self._probes[mosaic, mosaic.footprint] = probe(image, mosaic.traits, rows)
            if len(found):
                self._judge(image, mosaic, rows, found)

    def _judge(self, image: SkyImage, mosaic: Map, rows: CatalogueRows, found: Probe) -> None:
        traits = mosaic.traits
        bright = agreement.bright_rows_on_noise(image, mosaic, rows, found)
        on_noise = f"{(~found.is_source).sum()} of the {len(found)} rows tried land on noise"
        has_none = len(found) >= 3 and not found.is_source.any()
        if negative := agreement.negative_sources(found):
            self._fail(mosaic, negative, _NEGATIVE_REMEDY)
        elif agreement.finds_sources(found) and not bright:
            if fainter := agreement.far_fainter(rows, found):
                self._note(mosaic, fainter, "it is of another frequency", "--peak-unit")
        elif mistake := agreement.find_mistake(image, mosaic, self._rows_on):
            reason = f"{on_noise}, and they land on sources if {mistake.cause}"
            self._fail(mosaic, reason, mistake.remedy)
        elif has_none and traits.doubt and traits.noise:
            self._fail(mosaic, f"{on_noise}, and {traits.doubt}", _RIGHT_MAP)
        elif bright:
            self._fail(mosaic, bright, f"{_RIGHT_MAP}, or check the positions and the flux unit")
        elif traits.product_word:
            self._fail(mosaic, f"{on_noise}, and its name says '{traits.product_word}'", _RIGHT_MAP)
        elif has_none:
            self._unconfirmed.add(mosaic)
            self._note(mosaic, on_noise, "the sources are that faint", "--frame")

    def _note(self, mosaic: Map, finding: str, excuse: str, option: str) -> None:
        self.verdict.notes[mosaic.path] = (
            f"{mosaic.path}: {finding}. Unless {excuse}, check {option}, and that it is the "
            f"total-intensity image of {self._catalogue}."
        )

    def _fail(self, mosaic: Map, reason: str, remedy: str) -> None:
        self.failed[mosaic] = reason
        self.verdict.refused[mosaic.path] = (
            f"{self._catalogue} does not fit {mosaic.path}: {reason}. {remedy}."
        )

    def explain_no_rows(self, maps: Sequence[Map]) -> None:
        """If no row is on any map, see whether a mistake of frame or unit is the cause."""
        if any(map(len, self._probes.values())):
            return
        for mosaic in maps[:_MOST_DIAGNOSED]:
            assert mosaic.open
            with suppress(CosfireError), mosaic.open() as image:
                if mistake := agreement.find_mistake(image, mosaic, self._rows_on):
                    reason = f"no row is on it, but they land on its sources if {mistake.cause}"
                    self._fail(mosaic, reason, mistake.remedy)

    def choose(self, maps: Sequence[Map], rivals: dict[Map, list[Map]], stored: set[Map]) -> None:
        """Let each map meet the rivals that are still standing, and then the stored ones."""
        standing: set[Map] = set()
        beaten: dict[Map, tuple[Map, Loss]] = {}
        tossed: list[tuple[Map, Map]] = []
        for mosaic in filter(self.verdict.keeps, maps):
            standing.add(mosaic)
            for rival in [own for own in rivals[mosaic] if own in standing][:_MOST_RIVALS]:
                pair = mosaic, rival
                outcome = self._compare(*pair)
                if (
                    outcome is Tie.TOSS_UP
                    and self._is_needless(*pair)
                    and self._is_needless(rival, mosaic)
                ):
                    tossed.append(pair)
                elif isinstance(outcome, Loss):
                    loser, winner = pair[outcome.loser], pair[1 - outcome.loser]
                    if self._settle(loser, winner, outcome):
                        beaten[loser] = winner, outcome
                        standing.remove(loser)
                        if loser is mosaic:
                            break
        for mosaic in [own for own in maps if own in standing]:
            for rival, loss in self._stored_betters(mosaic, rivals[mosaic], stored):
                if self._settle(mosaic, rival, loss):
                    beaten[mosaic] = rival, loss
                    standing.remove(mosaic)
                    break
        for loser, (winner, loss) in beaten.items():
            while winner in beaten:  # name the map that is used in the end
                winner = beaten[winner][0]
                if isinstance(outcome := self._compare(loser, winner), Loss) and not outcome.loser:
                    loss = outcome
            self.verdict.pass_over(loser, winner, loss.reason)
        for pair in tossed:
            if standing.issuperset(pair):
                self._ask(*pair)

    def _stored_betters(
        self, mosaic: Map, rivals: Sequence[Map], stored: set[Map]
    ) -> Iterator[tuple[Map, Loss]]:
        for rival in [own for own in rivals if own in stored][:_MOST_RIVALS]:
            outcome = self._compare(mosaic, rival, first_is_later=True)
            if isinstance(outcome, Loss) and not outcome.loser:
                yield rival, outcome
            elif outcome is None and (reason := plainly_worse(mosaic.traits, rival.traits)):
                yield rival, Loss(0, reason, True)

    def _shared(self, first: Map, second: Map) -> tuple[Evidence, Evidence] | None:
        smaller = min(
            first, second, key=lambda own: own.footprint.radius_deg if own.footprint else 0
        )
        own, other = self._evidence(first, smaller), self._evidence(second, smaller)
        return (own, other) if own and other else None

    def _compare(
        self, first: Map, second: Map, *, first_is_later: bool = False
    ) -> Loss | Tie | None:
        shared = self._shared(first, second)
        # A later version wins at any depth, and each of two pointings serves near its own centre.
        ignores_depth = first_is_later or not share_centre(first.footprint, second.footprint)
        return compare(*shared, ignores_depth=ignores_depth) if shared else None

    def _is_needless(self, loser: Map, winner: Map) -> bool:
        """Whether the winner has data wherever the loser has, as far as the rows tried show."""
        if not winner.traits.covers(loser.traits):
            return False
        if not (shared := self._shared(loser, winner)):
            return True
        own, other = (evidence.found.rows for evidence in shared)
        tried = own[own <= other[-1]] if len(other) == PROBED_ROWS else own
        return bool(np.isin(tried, other).all())

    def _settle(self, loser: Map, winner: Map, loss: Loss) -> bool:
        """Return whether a loser is out. It stays for any sky that the winner does not show."""
        if self._is_needless(loser, winner):
            return True
        if not loss.is_sky and not self._finds_own_sources(loser):
            return True
        self.verdict.second_choice[loser.path] = (
            f"{loser.path} is used only where {winner.path} has no data: {loss.reason}."
        )
        return False

    def _finds_own_sources(self, mosaic: Map) -> bool:
        evidence = self._evidence(mosaic, mosaic)
        return evidence is not None and agreement.finds_sources(evidence.found)

    def _ask(self, first: Map, second: Map) -> None:
        names = " and ".join(sorted((first.path, second.path)))
        for mosaic in (first, second):
            self.verdict.refused.setdefault(
                mosaic.path,
                f"{names} show the same field equally well, with different pixels. Which is "
                "wanted? Give only that one, or ingest each with its own --survey.",
            )
