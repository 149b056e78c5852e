"""The columns in which a record says where it came from, and those that carry its code."""

from collections.abc import Sequence

import pyarrow as pa

from cosfiredb.codes import Codes, Vectors

BEAM, BEAM_ORIGIN = "beam_arcsec", "beam_origin"

FIT = "_fit"  # how well its image covers it; null if it was added from Python
IMAGE = "_image"  # that image's digest
CUT = "_cut"  # a digest of the position and size that it was cut with
CATALOGUE = "_catalogue"  # the lineage of the catalogue that gave its row
CONTENT = "_content"  # that row's digest
LISTED = "_listed"  # the lineages of the other catalogues that list it, as a JSON list
FORMER_ID = "_former_id"
GROUPING = "_grouping"  # `LEARNED`, or the key of a team's group; null if it is a whole galaxy
JOINED = "_joined"  # the rows that a user has made one galaxy share this
MINOR, ANGLE = "_minor_arcsec", "_angle_deg"
LEARNED = "learned"
OF_ITS_OWN_CUT = (FIT, IMAGE, CUT, BEAM, BEAM_ORIGIN)  # which a row keeps in any galaxy

# These stand only in tables on their way to the database.
INDEX, CODE, VECTOR, THUMBNAIL = "#index", "#code", "#vector", "#thumbnail"


def content_columns(
    codes: Codes, vectors: Vectors, thumbnails: Sequence[bytes | None] | None
) -> dict[str, pa.Array]:
    """Return codes, vectors and thumbnails as columns of bytes."""
    return {
        CODE: pa.array([row.tobytes() for row in codes], pa.binary()),
        VECTOR: pa.array([row.tobytes() for row in vectors], pa.binary()),
        THUMBNAIL: pa.array(thumbnails or [None] * len(codes), pa.binary()),
    }
