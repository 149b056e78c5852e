import contextlib
import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cosfiredb.errors import InputError
from cosfiredb_indexer.catalogues.readers import rows as splitting

fuzz = settings(max_examples=200, deadline=None, derandomize=True, database=None)

NAMES = ["id", "ra", "dec", "flux_mjy", "note"]
rows = st.lists(
    st.tuples(
        st.text("0179ez+.", max_size=6).map(lambda text: f"0{text}"),
        st.integers(0, 359_9999).map(lambda n: n / 1e4),
        st.integers(-90_0000, 90_0000).map(lambda n: n / 1e4),
        st.none() | st.integers(1, 10**7).map(lambda n: n / 100),
        st.text("xyé ,;|\t\"'#", max_size=5).map(lambda text: f"x{text}y"),
    ),
    min_size=1,
    max_size=8,
    unique_by=lambda row: row[0],
)


@fuzz
@given(
    rows=rows,
    separator=st.sampled_from(",;\t| "),
    decimal=st.sampled_from(".,"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    above=st.sampled_from(
        [
            "",
            "\ufeff",
            "Radio sources, March\n\n",
            "# ra and dec are J2000\n",
            "sep=;\n",
            "# ",
            "Field 7;;;;\n",
            "Exported,2024\nBy,us\n\n",
        ]
    ),
    between=st.sampled_from(["", "\n", "  \n", "# checked\n"]),
    order=st.permutations(range(5)),
    block_bytes=st.sampled_from([30, 2**22]),
)
def test_a_table_means_the_same_however_it_is_saved(
    read, rows, separator, decimal, line_end, quoting, case, above, between, order, block_bytes
):
    def cell(value):
        return f"{value:.4f}".replace(".", decimal) if isinstance(value, float) else value

    if separator == " ":  # where only quotes can show an empty cell
        quoting = csv.QUOTE_ALL
    text = io.StringIO()
    text.write(above)
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n" + between)
    writer.writerow(case(NAMES[place]) for place in order)
    writer.writerows([cell(row[place]) for place in order] for row in rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitting, "BLOCK_BYTES", block_bytes)
        got = read(text.getvalue().replace("\n", line_end))
    notes = got.columns[case("note")]
    assert list(zip(got.id, got.ra, got.dec, got.flux_mjy, notes, strict=True)) == rows
    assert (got.rejected, got.messages) == ([], "")


pieces = st.sampled_from(
    [
        *',;\t| \n\n\n\r"#\0-.:',
        "ra",
        "dec",
        "id",
        "path",
        "flux",
        "1",
        "2.5",
        "1,234",
        "deg",
        "[Jy]",
        "-----",
        "comment",
        "é",
        "\ufeff",
        "J123000+003000",
        "1e999",
        "9" * 25,
        "true",
        "Total",
    ]
)


@settings(fuzz, max_examples=300)
@given(
    start=st.sampled_from(["", "ra,dec\n", "ra dec x\n", "id;ra;dec\n1;2;3\n", "# %ECSV 1.0\n#"]),
    rest=st.lists(pieces, max_size=30),
)
def test_any_text_is_read_or_refused_with_a_message(read, start, rest):
    with contextlib.suppress(InputError):
        got = read(start + "".join(rest))
        assert len(set(got.id)) == len(got.id)
        assert None not in got.id
        assert all(ra is None or 0 <= ra < 360 for ra in got.ra)
        assert len(got.id) + len(got.rejected) == got.recognised.rows


@pytest.mark.parametrize(
    "text",
    [
        "id, ra, dec\na b, 1.5, 2\n",
        'id, ra, dec\n "a b" , 1.5, 2\n',
        "id,ra,dec,\na b,1.5,2,\n,,,\n",
        "id,ra,dec\na b,1.5,2,,\nid,ra,dec\n",
        "Names,Positions,\nid,ra,dec\n-,deg,deg\na b,1.5,2\n",
        "```csv\nid,ra,dec\na b,1.5,2\n```\n",
        "| id | ra | dec |\n|:---|---|---|\n| a b | 1.5 | 2 |\n",
        " id   x  ra dec\n--- --- --- ---\na b     1.5   2\n",
        '# id ra dec\n"a b"   1.5\t2\n',
        "# Format = RA, Dec in degrees\nid,ra,dec\na b,1.5,2\n",
        "id,ra,dec,p,q,r,s\na b,1.5,2,first,source,image,label\n",
        "id,ra,dec,p,q,ra_hms,dec_dms,flux_mjy\na b,1.5,2,0,0,00:07,02:00,1\n",
        "id;ra;dec\na b;１,５;2,0\n",
    ],
)
def test_other_layouts(read, text):
    got = read(text)
    assert (got.id, got.ra, got.dec, got.rejected) == (["a b"], [1.5], [2], [])


@pytest.mark.parametrize("block_bytes", [5, 2**22])
def test_a_quoted_cell_may_run_over_lines(read, monkeypatch, block_bytes):
    monkeypatch.setattr(splitting, "BLOCK_BYTES", block_bytes)
    got = read('ra,dec,note\n1,2,"one\n\n# two ""2"""\n3,4,x\n')
    assert got.columns["note"] == ['one\n\n# two "2"', "x"]


def test_thousands_are_not_read_as_decimals(read):
    assert read('ra,dec,flux_mjy\n1.5,2,"1,234.5"\n2.5,2,"1,234"').flux_mjy == [1234.5, None]
    assert read("ra;dec;flux_mjy\n1,5;2;1.234,5\n2,5;2;1.234").flux_mjy == [1234.5, None]
    assert read("ra;dec\n180,125;45,125", decimal="comma").ra == [180.125]


def test_a_row_of_totals_is_no_source(read):
    assert read("id,ra,dec\na,1,2\nb,3,4\nTotal,4,6").rejected == [(3, None, "is a row of totals")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,ra,dec\na,1,5,2,5\nb,3,5,4,5\n", "names 3 columns, but the rows below it have 5"),
        ("id ra dec\n3C 273 1 2\n3C 48 3 4\n", "names 3 columns, but the rows below it have 4"),
        ("ra;dec\n180,125;45,125\n", "--decimal comma"),
        ("1,2,3\n4,5,6\n", "no line of column names"),
        ('ra,dec,note\n1,2,"open\n3,4,x\n', "quote that is not closed"),
        ('ra,dec,note\n1,2,"open\n3,4,"x"\n5,6,y', "quote that is not closed"),
        ('id,ra,dec\n"a,1,2\n"b",3,4\nc,5,6', "quote that is not closed"),
        ("ra;dec\n1;2\n\n#Table\tother:\nx;y\n3;4\n", "several tables"),
        ("ra,dec\n1,2\n".encode("utf-16"), "UTF-8"),
        (b"PK\x03\x04", "spreadsheet"),
        ("", "empty"),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
