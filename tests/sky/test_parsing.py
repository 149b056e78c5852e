import astropy.units as u
import pytest
from astropy.coordinates import Angle, SkyCoord
from hypothesis import given, settings
from hypothesis import strategies as st

from cosfiredb.errors import QueryError
from cosfiredb.sky import parse_angle, parse_position, position_from_name, separation_deg
from cosfiredb.sky.parsing import as_position

fuzz = settings(max_examples=300, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize(
    "text",
    [
        "187.5 -0.5",
        " (187.5, -.5) ",
        "187.5d −0.5°",
        "12:30:00 -00:30:00",
        "12 30 00 -00 30 00",
        "12 30 -0 30",
        "12h30m00s-00d30m00s",
        "12H30M, -0°30′00″",
        "187d30m -0d30m",
        "ILTJ123000.00-003000.0",
        "J1230-0030",
    ],
)
def test_spellings_of_one_position(text):
    assert parse_position(text) == pytest.approx((187.5, -0.5))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "10",
        "1 2 3",
        "10 91",
        "400 0",
        "12:61:00 10:00:00",
        "187,5 10,5",
        "1.2.3",
        "nan 0",
        "M87",
    ],
)
def test_what_is_no_position_is_refused(text):
    with pytest.raises(QueryError):
        parse_position(text)


@fuzz
@given(st.floats(0, 359.99), st.floats(-90, 90), st.sampled_from([":", " ", "fromunit"]))
def test_reads_what_astropy_writes(ra, dec, separator):
    hours = Angle(ra, "deg").to_string("hourangle", sep=separator, precision=5, pad=True)
    degrees = Angle(dec, "deg").to_string("deg", sep=separator, precision=4, pad=True)
    assert separation_deg(*parse_position(f"{hours} {degrees}"), ra, dec) < 1e-6


@fuzz
@given(st.text("0123456789 .,:+-eEhdms°'\"J", max_size=30) | st.text(max_size=300))
def test_any_text_is_read_or_refused(text):
    for parse in (parse_angle, position_from_name, parse_position):
        try:
            found = parse(text)
        except QueryError:
            continue
        if isinstance(found, tuple):
            assert 0 <= found[0] < 360
            assert -90 <= found[1] <= 90


@pytest.mark.parametrize(
    "angle", [0.5, "0.5", "30arcmin", "30 ARCMIN", "30'", '1800"', 30 * u.arcmin]
)
def test_spellings_of_one_angle(angle):
    assert parse_angle(angle) == pytest.approx(0.5)


@pytest.mark.parametrize("angle", ["2 parsec", "inf", "1e999", None, 3 * u.m])
def test_what_is_no_angle_is_refused(angle):
    with pytest.raises(QueryError):
        parse_angle(angle)


def test_name_inside_a_file_stem():
    assert position_from_name("cut_J123000.0-003000_v2") == pytest.approx((187.5, -0.5))
    assert position_from_name("J253000+003000") is None
    assert position_from_name("field_12") is None


def test_positions_as_objects():
    galactic = SkyCoord(187.5, -0.5, unit="deg").galactic
    for value in (
        galactic,
        (187.5, "-00:30:00"),
        (12.5 * u.hourangle, -30 * u.arcmin),
        (-172.5, -0.5),
    ):
        assert as_position(value) == pytest.approx((187.5, -0.5))
