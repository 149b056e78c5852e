"""Sending a table to TOPCAT, Aladin, DS9 or any other program on the desktop's SAMP hub."""

import importlib
import importlib.util
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from xmlrpc.client import Error as XmlRpcError

from cosfiredb.errors import SampError
from cosfiredb.results.text import printable
from cosfiredb.results.writers import table_bytes

__all__ = ["send_table"]

_LOAD_TABLE = "table.load.votable"


def send_table(
    table: Any, *, name: str = "cosfiredb", to: str | None = None, timeout_s: int = 30
) -> list[str]:
    """Send a table to each program that takes tables, and return the names of those that took it.

    ``name`` is what they call the table, and ``to`` picks programs by a part of their name. They
    read a VOTable in the temporary folder, which stays there because some read it after replying.
    """
    with _connected() as client:
        programs = {
            key: printable(client.get_metadata(key).get("samp.name", key))
            for key in client.get_subscribed_clients(_LOAD_TABLE)
        }
        chosen = {key: app for key, app in programs.items() if (to or "").lower() in app.lower()}
        if not chosen:
            raise SampError(
                f"No program {f'named {to!r} ' if to else ''}on the SAMP hub takes tables. "
                "Start TOPCAT or Aladin, or connect it to the hub."
            )
        content = table_bytes(table, "votable")
        with tempfile.NamedTemporaryFile(prefix="cosfiredb-", suffix=".vot", delete=False) as file:
            file.write(content)
        path = Path(file.name)
        parameters = {"url": path.as_uri(), "table-id": path.stem, "name": printable(name)}
        message = {"samp.mtype": _LOAD_TABLE, "samp.params": parameters}
        refusals = {key: _refusal(client, key, message, timeout_s) for key in chosen}
    if all(refusals.values()):
        path.unlink()
        causes = "; ".join(f"{chosen[key]}: {cause}" for key, cause in refusals.items())
        raise SampError(f"No program loaded the table ({causes}). Save it and open the file.")
    return [chosen[key] for key, cause in refusals.items() if not cause]


def _refusal(client: Any, key: str, message: dict[str, Any], timeout_s: int) -> str | None:
    try:
        reply = client.call_and_wait(key, message, str(timeout_s))
    except XmlRpcError:
        return f"no answer in {timeout_s} s"
    if reply.get("samp.status") != "samp.error":
        return None
    return printable(str(reply.get("samp.error", {}).get("samp.errortxt", "refused")))[:200]


@contextmanager
def _connected() -> Iterator[Any]:
    # The package is moving from astropy to pyvo, and says so on import.
    with warnings.catch_warnings(action="ignore"):
        try:
            samp = importlib.import_module("astropy.samp")
        except ModuleNotFoundError:
            if not importlib.util.find_spec("pyvo"):
                raise SampError("This astropy has no SAMP. Run: pip install pyvo") from None
            samp = importlib.import_module("pyvo.samp")
    # Left on, this setting makes the client contact a web site to see whether it is online.
    with samp.conf.set_temp("use_internet", False):
        client = samp.SAMPIntegratedClient(name="cosfiredb", callable=False)
    failures = (samp.SAMPHubError, samp.SAMPClientError, XmlRpcError, OSError)
    try:
        client.connect()
    except (*failures, KeyError, ValueError) as error:
        raise SampError("No SAMP hub is running. Start TOPCAT or Aladin first.") from error
    try:
        yield client
    except failures as error:
        raise SampError(f"Sending over SAMP failed: {error}. Restart the hub.") from error
    finally:
        with suppress(*failures):
            client.disconnect()
