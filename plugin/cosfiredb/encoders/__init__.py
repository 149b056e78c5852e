"""Models turn cutouts into codes. The names here are all that an outside encoder needs."""

from cosfiredb.encoders.hashing import fit_hasher
from cosfiredb.encoders.protocol import Description, Encoder
from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.cutout import Cutout

__all__ = ["Cutout", "Description", "Encoder", "RejectedSourceError", "fit_hasher"]
