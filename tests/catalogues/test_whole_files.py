"""No part of a file is lost or misread in silence: further tables, cut files and repeated ids."""

import csv
import io

import numpy as np
import pytest
from astropy.io import fits
from astropy.io.votable.tree import Resource, TableElement, VOTableFile
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st

from cosfiredb.errors import InputError
from cosfiredb_indexer.catalogues import open_catalogue
from cosfiredb_indexer.catalogues.readers import rows as splitting
from cosfiredb_indexer.catalogues.readers import votable

NORTH = Table({"id": ["a"], "ra": [1.0], "dec": [2.0], "n": [1]})
SOUTH = Table({"dec": [-2.0, -3.0], "id": ["b", "cc"], "ra": [3.0, 4.0], "n": [0.5, 2]})
NOTES = Table({"key": ["version"], "value": [2]})


def as_fits(**tables):
    hdus = [fits.BinTableHDU(table, name=name) for name, table in tables.items()]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(data := io.BytesIO())
    return data.getvalue()


def as_votable(form="tabledata", **tables):
    document = VOTableFile()
    for name, table in tables.items():
        document.resources.append(resource := Resource())
        resource.tables.append(element := TableElement.from_table(document, table))
        element.name = name
    document.to_xml(data := io.BytesIO(), tabledata_format=form)
    return data.getvalue()


def as_vizier(**tables):
    text = "#\n#   VizieR Astronomical Server\n\n"
    for name, table in tables.items():
        text += f"#RESOURCE=yCat\n#Table\t{name}:\n#Name: {name}\n#Title: Sources\n"
        text += "".join(f"#Column\t{column}\t(a1)\tA column\n" for column in table.colnames)
        text += "".join("\t".join(map(str, row)) + "\n" for row in (table.colnames, *table)) + "\n"
    return text


@pytest.mark.parametrize("write", [as_fits, as_votable, as_vizier])
def test_several_tables(read, write):
    got = read(write(north=NORTH, empty=NORTH[:0], south=SOUTH))
    assert (got.id, got.dec, got.columns["n"]) == (["a", "b", "cc"], [2, -2, -3], [1, 0.5, 2])
    assert (got.columns["_row"], got.messages) == ([1, 2, 3], "")

    got = read(write(notes=NOTES, south=SOUTH))
    assert got.id == ["b", "cc"]
    assert "table 1 'notes' lists no positions" in got.messages.lower()

    unlike = write(north=NORTH["ra", "dec"], south=SOUTH)
    with pytest.raises(InputError, match=r"(?i)several tables.*2 'south'.*--table"):
        read(unlike)
    assert read(unlike, table="South").id == read(unlike, table=2).id == ["b", "cc"]
    with pytest.raises(InputError, match="no table 'west'"):
        read(unlike, table="west")


def test_tables_in_other_units_are_not_stacked(read):
    jy, mjy = (
        Table({"ra": [1], "dec": [2], "flux": [3]}, units={"flux": u}) for u in ("Jy", "mJy")
    )
    with pytest.raises(InputError, match="several tables"):
        read(as_fits(a=jy, b=mjy))


def test_joined_text_files_with_columns_in_another_order_are_refused(read):
    with pytest.raises(InputError, match="several tables"):
        read("id,ra,dec\na,1,2\nid,dec,ra\nb,3,4\n")


def test_a_query_that_overflowed_or_failed_says_so(read):
    def ending(status):
        info = f'<INFO name="QUERY_STATUS" value="{status}">Timed out</INFO></RESOURCE>'
        return as_votable(north=NORTH).replace(b"</RESOURCE>", info.encode())

    for cut in (ending("OVERFLOW"), as_vizier(north=NORTH) + "#INFO\tQUERY_STATUS=OVERFLOW\n"):
        got = read(cut)
        assert (got.id, got.rejected, got.recognised.is_partial) == (["a"], [], True)
        assert "cut it short" in got.messages
    assert not read(ending("OK")).recognised.is_partial
    with pytest.raises(InputError, match="Timed out"):
        read(ending("ERROR"))


@pytest.mark.parametrize("form", ["tabledata", "binary", "binary2"])
def test_votable_rows_may_straddle_blocks(read, monkeypatch, form):
    monkeypatch.setattr(votable, "STREAM_BYTES", 37)
    names = np.array(["é" * (n % 3) + f"<{n}" for n in range(20)], object)
    table = Table(
        {"id": names, "ra": np.arange(20.0), "dec": np.ones(20), "odd": np.arange(20) % 2 > 0}
    )
    table["name"] = names.astype(str)
    table["id"] = np.array([name.lstrip("é") for name in names], object)
    got = read(as_votable(form, t=table))
    assert (got.id, got.ra, got.columns["name"]) == (
        list(table["id"]),
        list(range(20)),
        list(names),
    )
    assert got.columns["odd"] == [0, 1] * 10


@pytest.mark.parametrize("rows", [1, 1000])
def test_rows_with_one_id_are_repeats_only_if_wholly_equal(tmp_path, rows):
    (tmp_path / "a.csv").write_text(
        "id,ra,dec,S,note\nz,0,0,1,x\na,1,2,3,x\na,1,2,4,x\na,1,2,3,y\na,1.0,2,3,x\nz,0,0,1,x\n"
    )
    with open_catalogue(tmp_path / "a.csv") as catalogue:
        chunks = list(catalogue.chunks(rows))
    assert [n for chunk in chunks for n in chunk.rows["id"].to_pylist()] == ["z", "a", "a~2", "a~3"]
    assert [n for chunk in chunks for n in chunk.rejected["row"].to_pylist()] == [5, 6]
    assert "2 of its rows differ" in catalogue.recognised.messages[0]


@pytest.mark.parametrize("form", ["{:.5f}", "{:.4e}"])
@pytest.mark.parametrize("block_bytes", [16, 2**22])
def test_a_download_cut_anywhere_gives_no_unmarked_wrong_value(
    tmp_path, monkeypatch, form, block_bytes
):
    monkeypatch.setattr(splitting, "BLOCK_BYTES", block_bytes)
    decs = [form.format(30.00597 + n) for n in range(6)]
    text = "id,ra,dec\n" + "".join(f"s{n},1.5,{dec}\n" for n, dec in enumerate(decs))
    for length in range(text.index("s5") + 1, len(text) + 1):
        (tmp_path / "a.csv").write_text(text[:length])
        try:
            with open_catalogue(tmp_path / "a.csv") as catalogue:
                got = catalogue.read().rows["dec"].to_pylist()
        except InputError as error:
            got = str(error)
        if isinstance(got, str):
            assert "middle of a number" in got
            continue
        assert catalogue.unfinished_row == (None if length == len(text) else 6)
        assert got == pytest.approx([float(dec) for dec in decs[: len(got)]], abs=1e-3)
        assert len(got) >= (6 if length >= len(text) - 1 else 5)


def test_a_number_that_is_plainly_cut_is_rejected_with_the_reason(read):
    text = "id,ra,dec\na,1,30.00123\nb,1,30.10234\nc,1,30.20345\nd,1,30.0"
    assert read(text).rejected[0][2].startswith("is cut short: the file ends in '30.0'")
    assert read(text + "\n").dec[-1] == read(text.replace("30.10234", "30.1")).dec[-1] == 30


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    cells=st.lists(
        st.lists(st.text('a1,;|"\n #-\t', max_size=8), min_size=2, max_size=2),
        min_size=1,
        max_size=5,
    ),
    name=st.sampled_from(["note", "a, b", "two\nlines", "x;y;z", '5" dish', "1400"]),
    block_bytes=st.sampled_from([7, 2**22]),
)
def test_any_rfc_4180_file_is_read_as_python_reads_it(read, cells, name, block_bytes):
    rows = [[f"s{n}", left, n, 2, right] for n, (left, right) in enumerate(cells)]
    csv.writer(text := io.StringIO()).writerows([["id", name, "ra", "dec", "last"], *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitting, "BLOCK_BYTES", block_bytes)
        got = read(text.getvalue(), label_column="last")
    assert (got.ra, got.rejected) == (list(range(len(rows))), [])
    assert got.columns["label"] == [right.strip() or None for _, right in cells]


def test_a_long_quoted_cell_is_whole_and_one_that_holds_rows_is_mentioned(read):
    note = "a line, with, commas, in it\n" * 2000 + "end"
    got = read(f'ra,dec,note\n1,2,"{note}"\n3,4,x\n')
    assert (got.columns["note"], got.messages) == ([note, "x"], "")
    assert "look like rows" in read('ra,dec,note\n1,2,"\n3,4,x\n5,6,"\n').messages
