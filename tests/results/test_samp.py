import tempfile
import warnings
from urllib.parse import urlparse

import pytest
from astropy.table import Table

from cosfiredb.errors import SampError
from cosfiredb.results.samp import send_table

with warnings.catch_warnings(action="ignore"):
    from astropy import samp


@pytest.fixture(autouse=True)
def private_desktop(tmp_path, monkeypatch):
    """Keep the tests away from the network, and from a hub that the developer is using."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SAMP_HUB", f"std-lockurl:{(tmp_path / 'lock').as_uri()}")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with samp.conf.set_temp("use_internet", False):
        yield


@pytest.fixture
def join(private_desktop):
    """Start a hub. Return a function that adds a program, and gives the tables that it loads."""
    hub = samp.SAMPHubServer(addr="127.0.0.1", web_profile=False, pool_size=4)
    hub.start()
    clients = []

    def add(name, status="samp.ok"):
        client, tables = samp.SAMPIntegratedClient(name=name, addr="127.0.0.1"), {}

        def receive(private_key, sender, message_id, mtype, parameters, extra):
            tables[parameters["name"]] = Table.read(urlparse(parameters["url"]).path)
            client.reply(message_id, {"samp.status": status, "samp.error": {"samp.errortxt": "no"}})

        client.connect(pool_size=4)
        client.bind_receive_call("table.load.votable", receive)
        clients.append(client)
        return tables

    yield add
    for client in clients:
        client.disconnect()
    hub.stop()


def test_programs_receive_the_table(join, table, db, cli):
    with pytest.raises(SampError, match="No program on"):
        send_table(table)
    topcat, aladin = join("topcat"), join("Aladin")
    assert send_table(table, name="mine", to="TOPCAT") == ["topcat"]
    assert topcat["mine"]["id"].tolist() == table["id"].tolist() and not aladin
    assert topcat["mine"]["ra"].meta["ucd"] == "pos.eq.ra;meta.main"

    result = cli("search", db.path, "--id", "s39", "-k", 2, "--samp")
    assert result.exit_code == 0 and "Sent 2 rows to" in result.stderr
    assert aladin["own.db hits"]["id"].tolist() == ["s38", "s37"]


def test_a_refusal_is_reported_and_leaves_no_file(join, table, tmp_path):
    join("fussy", "samp.error")
    with pytest.raises(SampError, match="fussy: no"):
        send_table(table)
    assert not list(tmp_path.glob("*.vot"))


def test_without_a_hub_the_hits_are_still_printed(db, cli):
    result = cli("search", db.path, "--id", "s39", "--samp")
    assert result.exit_code == 1 and "s38" in result.stdout
    assert result.stderr == "Error: No SAMP hub is running. Start TOPCAT or Aladin first.\n"
