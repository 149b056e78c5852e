import pytest
from astropy.table import Table

from cosfiredb.results.terminal import text_table
from cosfiredb.results.text import printable, short_number

IDS = ["ILTJ133957.87+550016.1", "NGC 1265"]
WIDE = {
    "query": ["ILTJ133957.00+550000.0"] * 2,
    "rank": [1, 2],
    "id": IDS,
    "ra": [204.991125, 49.565],
    "dec": [55.00447, -41.857],
    "distance": [3, 110],
    "survey": ["lotss"] * 2,
    "flux_mjy": [1234.5678, None],
    "size_arcsec": [6.25, 100.0],
    **{f"extra_{n}": [0.5, 1e-9] for n in range(40)},
    "likely_class": ["Compact", "Bent"],
}


@pytest.mark.parametrize("width", [80, 100, 120])
def test_a_wide_catalogue_fits_the_terminal(width):
    text = text_table(WIDE, width=width)
    assert max(map(len, text.lines)) <= width
    assert text.lines[0] == "Query: ILTJ133957.00+550000.0"
    assert {"id", "ra", "dec", "distance", "flux_mjy", "likely_class"} <= set(text.lines[1].split())
    assert "extra_39" in text.left_out


def test_ids_stay_whole_and_wanted_columns_come_first():
    assert IDS[0] in text_table(WIDE, width=10).lines[2]
    assert "extra_39" in text_table(WIDE, width=80, wanted=["extra_39"]).lines[1]
    assert not text_table(WIDE, width=80, every_column=True).left_out


def test_piped_text_reads_back():
    lines = text_table(WIDE | {"survey": ["a", 'b "c"']}, width=None).lines
    read = Table.read(lines, format="ascii.basic", fill_values=("--", "0"))
    assert read.colnames[:7] == ["query", "rank", "id", "ra", "dec", "distance", "survey"]
    assert read["id"].tolist() == IDS and read["survey"][1] == 'b "c"'
    assert read["flux_mjy"].tolist() == [1234.57, None]


@pytest.mark.parametrize("width", [None, 80])
def test_control_codes_are_spelled_out(width):
    text = "\x1b]0;x\x07[red]\r\n\x9b\u202e"
    lines = text_table({"query": [text], "id": [text], text: [text]}, width=width).lines
    assert all(line.isprintable() for line in lines)
    assert r"\x1b]0;x\x07[red]\r\n\x9b\u202e" in lines[-1]
    assert printable("Véron α 射电") == "Véron α 射电"


def test_wide_characters_keep_columns_aligned():
    assert text_table({"id": ["射电", "abcd"], "rank": [1, 2]}, width=100).lines[1:] == [
        "射电     1",
        "abcd     2",
    ]


def test_short_numbers():
    numbers = [0.012345, 6.0, 99.99, 4578.2, 2e9]
    assert list(map(short_number, numbers)) == ["0.0123", "6.00", "100", "4578", "2.00e+09"]
