"""Positions, angles and regions of the sky, in ICRS degrees."""

from cosfiredb.sky.geometry import separation_deg
from cosfiredb.sky.parsing import parse_angle, parse_position, position_from_name

__all__ = ["parse_angle", "parse_position", "position_from_name", "separation_deg"]
