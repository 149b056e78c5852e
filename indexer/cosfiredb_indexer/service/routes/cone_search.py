"""IVOA Simple Cone Search 1.03."""

from typing import Any
from xml.sax.saxutils import quoteattr

from pydantic import ConfigDict, model_validator
from starlette.exceptions import HTTPException
from starlette.responses import Response

from cosfiredb.errors import LimitError
from cosfiredb.results.text import printable
from cosfiredb.results.writers import table_bytes
from cosfiredb_indexer.service.arguments import Arguments, Whole, about
from cosfiredb_indexer.service.endpoints import Route
from cosfiredb_indexer.service.served import Served

_MEDIA_TYPE = "text/xml;content=x-votable"
# The standard asks for these words of the first UCD vocabulary, and clients look for them.
_UCDS = {"id": "ID_MAIN", "ra": "POS_EQ_RA_MAIN", "dec": "POS_EQ_DEC_MAIN"}
_OVERFLOW = b'<INFO name="QUERY_STATUS" value="OVERFLOW"/>\n</RESOURCE>'
_ERROR = """<?xml version="1.0" encoding="utf-8"?>
<VOTABLE version="1.4" xmlns="http://www.ivoa.net/xml/VOTable/v1.3">
<INFO ID="Error" name="Error" value={0}/>
<RESOURCE type="results"/>
</VOTABLE>
"""


class ConeArguments(Arguments):
    model_config = ConfigDict(extra="ignore")

    RA: float = about("Right ascension, in ICRS degrees.", ..., ge=-360, le=360)
    DEC: float = about("Declination, in ICRS degrees.", ..., ge=-90, le=90)
    SR: float = about("The radius in degrees. 0 asks for the columns alone.", ..., ge=0, le=180)
    VERB: int = about("1 gives only id, ra and dec. 2 and 3 give every column.", 2, ge=1, le=3)
    MAXREC: Whole | None = about("Cut the answer to this many rows, and flag an overflow.")

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {name.upper(): value for name, value in values.items()}


def cone_search(served: Served, arguments: ConeArguments) -> Response:
    """IVOA Simple Cone Search

    As the standard asks, a wrong query gets status 200 and a VOTable with an INFO named Error.
    """
    asked, limit = arguments.MAXREC, served.limits.rows
    most = limit if asked is None else min(asked, limit)
    columns = list(_UCDS) if arguments.VERB == 1 else served.columns(None)
    if arguments.SR:
        cone = (arguments.RA, arguments.DEC, arguments.SR)
        table = served.db.select(cone=cone, columns=columns, limit=most + 1)
    else:
        table = served.db.select(columns=columns, limit=0)
    overflows = len(table) > most
    if overflows and most != asked:  # Clients such as pyvo would not notice a cut that is ours.
        raise LimitError(
            f"The cone holds over {limit:,} sources. Narrow SR, or set MAXREC to that."
        )
    content = table_bytes(table[:most] if overflows else table, "votable", ucds=_UCDS)
    if overflows:
        content = content.replace(b"</RESOURCE>", _OVERFLOW)
    return Response(content, media_type=_MEDIA_TYPE)


def _refuse(error: HTTPException) -> Response:
    status = 200 if error.status_code in (400, 413, 422) else error.status_code
    content = _ERROR.format(quoteattr(printable(error.detail)))
    return Response(content, status, error.headers, _MEDIA_TYPE)


ROUTES = [Route("GET", "/scs", cone_search, {"text/xml": {}}, is_slow=True, refuse=_refuse)]
