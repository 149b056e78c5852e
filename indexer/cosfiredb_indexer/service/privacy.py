"""Keep the server from giving local users what the folder's permissions deny them."""

import ipaddress
import os
import socket
import stat
import struct
from pathlib import Path

from cosfiredb.storage import RECORDS, SEGMENTS

Address = tuple[str, int]

_ENTER, _READ = stat.S_IXGRP | stat.S_IXOTH, stat.S_IRGRP | stat.S_IROTH

# Linux's interface for looking up one socket, from sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_HEADER = struct.Struct("=IHHII")
_OWNER = struct.Struct("=64xII")  # the user and the inode in an inet_diag_msg


def is_private(folder: Path) -> bool:
    """Say whether the modes of a database, or of a folder above it, keep any local user out."""
    needs = dict.fromkeys([*folder.parents, folder], _ENTER) | {folder / RECORDS: _READ}
    if os.path.isdir(folder / SEGMENTS):  # noqa: PTH112, which unlike Path.is_dir never raises
        needs[folder / SEGMENTS] = _ENTER
    try:
        return any(path.stat().st_mode & bits != bits for path, bits in needs.items())
    except OSError:
        return True


def is_own_connection(client: Address, server: Address) -> bool:
    """Say whether this process's user opened a local TCP connection. Only Linux can tell."""
    try:
        ends = [ipaddress.ip_address(host) for host, _ in (client, server)]
        family = socket.AF_INET if ends[0].version == 4 else socket.AF_INET6
        request = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, 0xFFFFFFFF)  # in any state
        request += struct.pack("!HH16s16s", client[1], server[1], *(end.packed for end in ends))
        request += struct.pack("=III", 0, 0xFFFFFFFF, 0xFFFFFFFF)  # any interface, and no cookie
        size = _HEADER.size + len(request)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_HEADER.pack(size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + request)
            reply = kernel.recv(4096, socket.MSG_DONTWAIT)
    except (AttributeError, OSError, ValueError):
        return False
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return False
    user, inode = _OWNER.unpack_from(reply, _HEADER.size)
    # A socket that has been closed has no inode, and shows as root's.
    return bool(inode) and user == os.geteuid()
