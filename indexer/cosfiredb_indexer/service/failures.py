"""From an exception to a status and a line that names no file of the server's."""

import logging
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from cosfiredb import errors

_log = logging.getLogger("cosfiredb.serve")
_STATUSES: dict[type[Exception], int] = {
    errors.NotFoundError: 404,
    errors.LimitError: 413,
    errors.InputError: 400,
    errors.QueryError: 400,
    errors.ModelError: 400,
}
_COMMANDS = {"'cosfiredb info'": "/v1/info", "'cosfiredb export'": "/v1/sources"}


def busy(cause: str) -> HTTPException:
    return HTTPException(503, f"{cause} Try again in a moment.", {"Retry-After": "1"})


def refusal(error: errors.CosfireError | ValidationError, folders: Sequence[Path]) -> HTTPException:
    if isinstance(error, ValidationError):
        return HTTPException(422, _first_fault(error))
    if isinstance(error, errors.LockedError):
        return busy("Another program is writing to the database.")
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), None)
    if status is None:
        _log.error("%s", error)
        return HTTPException(503, "The server cannot use its database. Its log says why.")
    text = re.sub(
        "|".join(rf"{re.escape(str(own))}\S*" for own in folders), "the database", str(error)
    )
    text = re.sub(rf"{re.escape(tempfile.gettempdir())}/\S*[^\s'.,:]", "the upload", text)
    for command, route in _COMMANDS.items():
        text = text.replace(command, route)
    return HTTPException(status, re.sub("^the ", "The ", " ".join(text.split())))


def _first_fault(error: ValidationError) -> str:
    fault = error.errors(include_input=False, include_url=False, include_context=False)[0]
    name = str(fault["loc"][0])[:60] if fault["loc"] else "The request"
    if fault["type"] == "extra_forbidden":
        return f"There is no argument {name!r}. /docs lists them."
    return f"{name}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}."


def error_reply(error: HTTPException) -> JSONResponse:
    detail = error.detail.encode(errors="backslashreplace").decode()
    return JSONResponse({"detail": detail}, error.status_code, error.headers)
