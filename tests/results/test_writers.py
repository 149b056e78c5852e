import csv
import io
import json
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits, votable
from astropy.table import Table

from cosfiredb.errors import InputError, LimitError
from cosfiredb.results.writers import SUFFIXES, json_rows, table_bytes, write_table


def rows_of(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pydict()
    if path.suffix == ".json":
        return pa.Table.from_pylist(json.loads(path.read_text())["rows"]).to_pydict()
    read = Table.read(path, **({"encoding": "utf-8"} if "csv" in path.suffix else {}))
    read.convert_bytestring_to_unicode()
    return {name: read[name].tolist() for name in read.colnames}


@pytest.mark.parametrize("suffix", [".ecsv", ".vot", ".parquet", ".json"])
def test_values_and_nulls_come_back(table, tmp_path, suffix):
    path = tmp_path / f"t{suffix}"
    assert write_table(table, path) == 3
    read = rows_of(path)
    assert list(read) == table.colnames
    for name in ("id", "ra", "count", "flag"):
        assert read[name] == table[name].tolist()
    assert read["dec"] == [-0.5, 89, None]
    assert read["flux_mjy"] == [pytest.approx(0.1), pytest.approx(1e20), None]
    assert read["note"][:2] == ["#one", "two words"] and not read["note"][2]


def test_csv_is_plain(table):
    assert table_bytes(table, "csv").decode().splitlines()[0] == ",".join(table.colnames)
    rows = list(csv.reader(io.StringIO(table_bytes(table, "csv").decode())))
    assert rows[1] == ["007", str(0.1 + 0.2), "-0.5", "0.1", str(2**62 + 1), "True", "#one"]
    assert rows[2][0] == "Véron, α" and rows[3] == ['a "b" <c> & d', *[""] * 6]
    assert table_bytes({"id": ["a"], "x": [-1.5]}, "csv") == b"id,x\na,-1.5\n"
    assert table_bytes({"x": [None, 1]}, "csv") == b'x\n""\n"1"\n'


def test_a_file_name_that_is_not_utf8_is_spelled_out():
    assert table_bytes(Table({"query": ["caf\udce9"]}), "csv") == b"query\ncaf\\udce9\n"


def test_csv_defuses_formulas_and_nothing_else():
    formulas = ["=1+1", "+cmd|'/c calc'!A0", "-2+3", "@SUM(A1)", "\tx", "\r=1", "  =1", "-A1"]
    harmless = [
        "-5",
        "+1.5e-3",
        "-00:30:00",
        "+45 30 00",
        "-30d15m",
        "J1200+45",
        "-",
        "a=b",
        "1\n2",
    ]
    content = table_bytes({"=name": formulas + harmless, "x": range(17)}, "csv").decode()
    cells = [row[0] for row in csv.reader(io.StringIO(content, newline=""))]
    assert cells == ["'=name", *(f"'{text}" for text in formulas), *harmless]


@pytest.mark.filterwarnings("ignore:.*NULL")
def test_fits_is_valid_and_escapes_what_is_not_ascii(table, tmp_path):
    table["größe"] = ["a\nb", "", "c"]
    write_table(table, tmp_path / "t.FITS")
    with fits.open(tmp_path / "t.FITS") as hdus:
        hdus.verify("exception")
        header = hdus[1].header
        assert hdus[1].data.view(np.ndarray)["flag"].tolist() == [ord("T"), ord("F"), 0]
    assert (header["MODEL"], header["DBVERS"], header["EXACT"]) == ("0123abcd", 7, True)
    assert (header["TUNIT2"], header["TUCD2"]) == ("deg", "pos.eq.ra;meta.main")
    read = rows_of(tmp_path / "t.FITS")
    assert read["id"][1].encode().decode("unicode_escape") == "Véron, α"
    assert read["count"] == [2**62 + 1, -1, None] and read["ra"] == table["ra"].tolist()
    assert read[r"gr\xf6\xdfe"][0] == r"a\nb"
    with pytest.raises(LimitError, match="999"):
        table_bytes({f"c{n}": [1] for n in range(1000)}, "fits")


def test_votable_passes_strict_checks_and_has_ucds(table):
    table["rank"], table["distance"], table["query"] = 1, [1.0, np.inf, -np.inf], "q\x01\x1b"
    for name in ("survey", "peak_mjy", "size_arcsec", "label", "likely_class", "snr", "score"):
        table[name] = 1.0
    document = votable.parse(io.BytesIO(table_bytes(table, "votable")), verify="exception")
    read = document.get_first_table().to_table(use_names_over_ids=True)
    assert read["flux_mjy"].unit == "mJy" and read["count"].description == "A count"
    assert read["id"].meta["ucd"] == "meta.id;meta.main"
    assert read["query"][0] == r"q\x01\x1b" and read["distance"].tolist() == [1, np.inf, -np.inf]
    assert {info.name: info.value for info in document.resources[0].infos}["model"] == "0123abcd"
    assert b'ucd="ID_MAIN"' in table_bytes(table, "votable", ucds={"id": "ID_MAIN"})


def test_units_and_meta_are_carried(table):
    ecsv = Table.read(table_bytes(table, "ecsv").decode(), format="ascii.ecsv")
    assert dict(ecsv.meta) == table.meta and ecsv["count"].unit == "s"
    assert ecsv["dec"].meta["ucd"] == "pos.eq.dec;meta.main" and ecsv["flux_mjy"].dtype == "f4"
    schema = pq.read_schema(io.BytesIO(table_bytes(table, "parquet")))
    assert json.loads(schema.metadata[b"cosfiredb"]) == table.meta
    assert schema.field("flux_mjy").metadata[b"unit"] == b"mJy"
    document = json.loads(table_bytes(table, "json", rows_key="hits"))
    assert document["meta"] == table.meta and document["units"]["ra"] == "deg"
    assert document["hits"] == json_rows(table) and document["hits"][0]["flux_mjy"] == 0.1
    assert json_rows({"x": [np.inf, np.nan]}) == [{"x": None}, {"x": None}]


def test_ds9_labels_cannot_end_a_region(table, tmp_path):
    table["id"] = ["J1+2", 'x}\ncircle(1,2,3); "[exec] $y\\', "unplaced"]
    table["size_arcsec"], table["rank"] = [45.0, 3.0, 1.0], [1, 2, 3]
    assert write_table(table, tmp_path / "t.reg") == 2
    assert (tmp_path / "t.reg").read_text().splitlines()[-3:] == [
        "icrs",
        'circle(0.3000000,-0.5000000,45.00") # text={1: J1+2}',
        'circle(359.9999999,89.0000000,10.00") # text={2: x__circle(1,2,3)_ __exec_ _y_}',
    ]


@pytest.mark.parametrize("suffix", [".csv", ".ecsv", ".fits", ".vot", ".parquet"])
def test_no_rows_still_give_the_columns(table, tmp_path, suffix):
    assert write_table(table[:0], tmp_path / f"t{suffix}") == 0
    assert rows_of(tmp_path / f"t{suffix}") == {name: [] for name in table.colnames}


@pytest.mark.parametrize("suffix", [".csv", ".ecsv", ".fits", ".vot", ".parquet", ".json"])
def test_later_chunks_may_hold_longer_text_and_the_first_nulls(tmp_path, suffix):
    whole = pa.table({"id": ["a", "b", "a much longer id"], "n": [1, 2, None]})
    write_table(iter([whole[:2], whole[:0], whole[2:]]), tmp_path / f"t{suffix}")
    assert rows_of(tmp_path / f"t{suffix}") == whole.to_pydict()


@pytest.mark.parametrize("suffix", SUFFIXES.values())
def test_chunks_are_not_kept(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("cosfiredb.results.chunks._SPOOL_BYTES", 1 << 16)
    held = []

    def chunks():
        for _ in range(100):
            held.append(pa.total_allocated_bytes() + tracemalloc.get_traced_memory()[0])
            yield pa.table({"id": ["x" * 10_000] * 10, "ra": [1.0] * 10, "dec": [2.0] * 10})

    tracemalloc.start()
    try:
        assert write_table(chunks(), tmp_path / f"t{suffix}") == 1000
    finally:
        tracemalloc.stop()
    assert max(held[50:]) - max(held[:50]) < 1e6  # the second half is 5 MB


@pytest.mark.parametrize("suffix", SUFFIXES.values())
def test_a_failure_leaves_the_older_file(tmp_path, suffix):
    def failing():
        yield pa.table({"ra": [1.0], "dec": [2.0]})
        raise OSError(28, "No space left on device")

    path = tmp_path / f"t{suffix}"
    path.write_text("older")
    with pytest.raises(InputError, match="No space left"):
        write_table(failing(), path)
    assert path.read_text() == "older" and list(tmp_path.iterdir()) == [path]


def test_replacing_keeps_a_link_and_permissions(table, tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(0o600)
    link.symlink_to(real)
    write_table(table, link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600 and real.stat().st_size


def test_bad_paths_name_the_remedy(table, tmp_path):
    (tmp_path / "folder.csv").mkdir()
    causes = {"t.xlsx": "End it in .csv", "no/t.csv": "no folder", "folder.csv": "is a folder"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            write_table(table, tmp_path / name)


@pytest.mark.filterwarnings("error::astropy.utils.exceptions.AstropyUserWarning")
@pytest.mark.parametrize(("rows", "is_long"), [(3, False), (3, True), (0, False)])
def test_astropy_reads_parquet(table, tmp_path, monkeypatch, rows, is_long):
    pytest.importorskip("pandas")  # astropy's Parquet reader needs it
    if is_long:
        monkeypatch.setattr("cosfiredb.results.formats.parquet._MOST_MASKED_IN_HEADER", 1)
    write_table(table[:rows], tmp_path / "t.parquet")
    read = Table.read(tmp_path / "t.parquet")
    assert read.colnames == table.colnames and read.meta == table.meta
    assert (read["flux_mjy"].unit, read["ra"].unit) == ("mJy", "deg")
    for name in ("id", "note", "flag"):
        assert read[name].tolist() == table[name][:rows].tolist()
    assert pq.read_table(tmp_path / "t.parquet")["note"].null_count == (rows > 0)
