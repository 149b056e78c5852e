"""Files past the stated limits, and large ones within them, read under a memory cap."""

import gzip
import json
import os
import struct
import subprocess
import sys
import zlib

import pytest
from astropy.io import fits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")

# RLIMIT_DATA counts private memory and not mapped files. The cap goes on after the imports.
READER = """
import json, re, resource, sys
from cosfiredb.errors import InputError
from cosfiredb.images.reading import open_image
from cosfiredb_indexer.catalogues import open_catalogue
import astropy.io.fits

in_use = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (in_use + 400 * 2**20,) * 2)

def read(path):
    if "image" in path.rsplit("/")[-1]:
        with open_image(path) as image:
            return sum(image.cut(at, at, 150).pixels.size for at in range(0, 20000, 2000))
    with open_catalogue(path) as catalogue:
        return sum(len(chunk.rows) + len(chunk.rejected) for chunk in catalogue.chunks())

outcomes = {}
for path in sys.argv[1:]:
    try:
        outcomes[path] = str(read(path))
    except InputError as error:
        outcomes[path] = f"{type(error).__name__}: {error}"
print(json.dumps(outcomes))
"""


def header(side, bitpix=-32, **more):
    cards = {"SIMPLE": True, "BITPIX": bitpix, "NAXIS": 2, "NAXIS1": side, "NAXIS2": side}
    return fits.Header(list((cards | more).items())).tostring().encode()


def packed_run(start, filler, megabytes):
    """Gzip members can be strung together, so a huge file costs nothing to make."""
    return gzip.compress(start) + gzip.compress(filler * (2**20 // len(filler))) * megabytes


def png(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    size = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(size) + chunk(b"IDAT" + zlib.compress(b"")) + chunk(b"IEND")


WIDE = ("ra,dec," + ",".join(f"c{n}" for n in range(998)) + "\n" + "1," * 999 + "1\n").encode()
VOTABLE = b'<VOTABLE><TABLE><FIELD name="ra"/><FIELD name="dec"/>%s</TABLE></VOTABLE>'
CASES = {
    "huge-image.fits": (lambda: header(10**6), "LimitError", "pixels"),
    "promising-image.fits": (lambda: header(10**5), "IncompleteError", "promises"),
    "bomb-image.fits.gz": (lambda: packed_run(header(10**5), b"\0", 2000), "LimitError", "unpacks"),
    "short-image.fits.gz": (lambda: packed_run(header(60000), b"\0", 2000), "Incomplete", "fewer"),
    "trailed-image.fits.gz": (lambda: packed_run(header(200), b"\0", 2000), "225000", ""),
    "header-image.fits.gz": (lambda: packed_run(header(9)[:400], b" ", 2000), "Limit", "cards"),
    "large-image.png": (lambda: png(9000), "LimitError", "pixels"),
    "huge-image.png": (lambda: png(60000), "LimitError", "pixels"),
    "row.csv.gz": (lambda: packed_run(b"ra,dec\n1,2\n", b"3", 2000), "LimitError", "row of over"),
    "late-row.csv.gz": (
        lambda: packed_run(b"ra,dec\n" + b"1,2\n" * 999, b"3", 2000),
        "LimitError",
        "row of over",
    ),
    "comments.csv.gz": (lambda: packed_run(b"", b"# a\n", 2000), "LimitError", "above its first"),
    "columns.csv": (lambda: b"ra,dec" + b",x" * 5000 + b"\n", "LimitError", "columns"),
    "ragged.csv": (lambda: WIDE + b"1\n" * 2000, "2001", ""),
    "dashes.csv": (lambda: b"ra,dec\n1,2\n" + b"-" * 10**6 + b"x\n", "2", ""),
    "cell.xml": (
        lambda: VOTABLE % (b"<DATA><TABLEDATA><TR><TD>" + b"1" * 2**22),
        "LimitError",
        "row of over",
    ),
    "entities.xml": (
        lambda: b'<!DOCTYPE VOTABLE [<!ENTITY a "b">]>' + VOTABLE % b"",
        "InputError",
        "entities",
    ),
    "linked.xml": (
        lambda: VOTABLE % b'<DATA><BINARY><STREAM href="rows.bin"/></BINARY></DATA>',
        "InputError",
        "linked",
    ),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (make, _, _) in CASES.items():
        (folder / name).write_bytes(make())
    mosaics = {"float-image.fits": header(20000), "int-image.fits": header(20000, 16, BSCALE=0.1)}
    for name, start in mosaics.items():
        (folder / name).write_bytes(start)
        os.truncate(folder / name, 2880 + 4 * 20000**2)  # sparse, so it takes no disk
    # Arrow's own allocator reserves address space by the gigabyte, which the cap would count.
    environment = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", READER, *folder.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")
    return {path.rsplit("/")[-1]: outcome for path, outcome in json.loads(done.stdout).items()}


def test_each_file_is_read_or_refused_within_the_cap(outcomes):
    for name, (_, start, cause) in CASES.items():
        assert outcomes[name].startswith(start), name
        assert cause in outcomes[name], name
    assert outcomes["float-image.fits"] == outcomes["int-image.fits"] == str(10 * 150**2)
