import csv
from collections import Counter

import pytest

from cosfiredb_indexer.datasets.labels import LabelledSource, LabelReader
from cosfiredb_indexer.evaluation.leaks import find_leaks

ARCSEC = 1 / 3600


def test_positions_match_across_ra_zero_and_only_between_splits():
    sources = [
        LabelledSource("known", "a", "train", 360 - 5 * ARCSEC, 0),
        LabelledSource("same split", "a", "train", 360 - 6 * ARCSEC, 0),
        LabelledSource("near", "a", "test", 9 * ARCSEC, 0),
        LabelledSource("far", "a", "test", 11 * ARCSEC, 0),
        LabelledSource("nowhere", "a", "test"),
    ]
    (leak,) = find_leaks(sources)
    assert (leak.source.id, leak.twin.id, leak.same_pixels) == ("near", "known", False)
    assert leak.separation_arcsec == pytest.approx(14)


def test_copies_match_without_positions():
    sources = [
        LabelledSource(split, "a", split) for split in ("train", "validation", "test", "test")
    ]
    leaks = find_leaks(sources, [b"x", b"y", b"y", b"z"])
    assert [(one.source.split, one.twin.split) for one in leaks] == [("test", "validation")]
    assert leaks[0].same_pixels
    assert leaks[0].separation_arcsec is None


def test_the_known_leaks_of_first_galaxies(data):
    with (data / "first-galaxies" / "catalogue.csv").open() as file:
        rows = list(csv.DictReader(file))
    read = LabelReader("catalogue")
    leaks = find_leaks([read(r | {"ra": float(r["ra"]), "dec": float(r["dec"])}) for r in rows])
    found = [leak.source for leak in leaks if leak.twin.split == "train"]
    assert {one.id for one in found} == {row["id"] for row in rows if row["also_in_train"] == "1"}
    assert Counter(one.split for one in found) == {"validation": 185, "test": 21}
