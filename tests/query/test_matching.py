"""A table's rows find their sources by position first, in matches, exclusions and labels."""

import numpy as np
import pytest

import cosfiredb
from cosfiredb_indexer.catalogues import read_known_objects
from cosfiredb_indexer.labelling import import_labels

COUNT = 8
DEC = 30 + np.arange(COUNT) / 60  # an arcminute apart


def filled(path, ids, surveys=("a",)):
    db = cosfiredb.create(path, bits=8)
    for survey in surveys:
        table = {"id": ids, "ra": [10.0] * COUNT, "dec": DEC}
        db.add(table, codes=np.zeros((COUNT, 1), np.uint8), survey=survey)
    return db


def matched(db, ids, dec, **columns):
    found = db.match({"id": ids, "ra": [10.0] * len(ids), "dec": dec, **columns})
    return [tuple(row.values()) for row in found.to_pylist()]


@pytest.mark.parametrize("stem", ["", "src-"])
def test_rows_of_an_earlier_run_find_their_renumbered_sources(tmp_path, stem):
    ids = [f"{stem}{number}" for number in range(COUNT)]
    # The earlier run's sources 0 and 1 are now 1 and 2, and its source 5 has gone.
    rows = zip(
        [ids[0], ids[1], ids[5]], [DEC[1] + 1 / 3600, DEC[2], DEC[6] + 0.5 / 60], strict=True
    )
    old = tmp_path / "old.csv"
    old.write_text("id,ra,dec,score\n" + "".join(f"{id_},10,{dec},4\n" for id_, dec in rows))
    with filled(tmp_path / "db", ids) as db:
        assert set(ids) - set(db.select(exclude=read_known_objects(old))["id"]) == set(ids[1:3])
        with pytest.warns(cosfiredb.CosfireWarning, match="no source for 1 row"):
            assert import_labels(db, old) == 2
        assert list(db.labels()["id"]) == ids[1:3]


@pytest.mark.parametrize(
    ("id_", "arcsec", "is_found"),
    [("0", 4, True), ("0", None, True), ("0", 40, False), ("3C 9", 40, True), ("3C 9", 700, False)],
)
def test_how_far_an_equal_id_counts(tmp_path, id_, arcsec, is_found):
    dec = [np.nan if arcsec is None else DEC[0] - arcsec / 3600]
    with filled(tmp_path / "db", [id_, *"abcdefg"]) as db:
        assert matched(db, [id_], dec) == [(0, id_, "a")] * is_found
        assert db.count(exclude={"id": [id_], "ra": [10.0], "dec": dec}) == COUNT - is_found


def test_a_row_keeps_to_its_survey(tmp_path):
    with filled(tmp_path / "db", list("stuvwxyz"), ["a", "b"]) as db:
        assert matched(db, ["old"], DEC[:1], survey=["b"]) == [(0, "s", "b")]
        assert matched(db, ["t"], [np.nan]) == [(0, "t", "a"), (0, "t", "b")]
        (tmp_path / "bare.csv").write_text("id,score\nt,5\n")
        with pytest.raises(cosfiredb.InputError, match="more than one survey"):
            import_labels(db, tmp_path / "bare.csv")
        assert import_labels(db, tmp_path / "bare.csv", id_survey="b") == 1


def test_a_frozen_database_refuses_what_it_cannot_pin(tmp_path):
    with filled(tmp_path / "db", list("stuvwxyz")) as db:
        with db.frozen() as frozen:
            db.remove("s")
            assert matched(frozen, ["s"], DEC[:1]) == [(0, "s", "a")]
            for ask in (frozen.anomalies, frozen.labels, lambda: frozen.remove("t")):
                with pytest.raises(cosfiredb.QueryError, match="frozen"):
                    ask()
        assert len(db) == COUNT - 1
