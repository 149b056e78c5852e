"""Tell from the mount table whether a folder is on a filesystem that several hosts share."""

import re
from pathlib import Path
from typing import NamedTuple

MOUNT_TABLE = Path("/proc/self/mounts")

# A FUSE filesystem is listed as "fuse.sshfs", say, and goes here by its last part.
_NETWORK_KINDS = re.compile(
    r"nfs4?|lustre|gpfs|beegfs|fhgfs|panfs|wekafs|ceph|ceph-fuse|glusterfs|cifs|smb3|smbfs|afs"
    r"|gfs2|ocfs2|pvfs2|dvs|daos|quobyte|mfs|moosefs|juicefs|eos|eosxd|sshfs|rclone|s3fs|gcsfuse"
)


class NetworkMount(NamedTuple):
    """A filesystem's kind, such as "nfs4", and whether each host sees the others' ``flock``s."""

    kind: str
    shares_locks: bool


def network_mount(folder: Path) -> NetworkMount | None:
    """Return the mount that holds a resolved path, or None if that is local or unknown."""
    try:
        table = MOUNT_TABLE.read_text(errors="surrogateescape")
    except OSError:
        return None
    kind, options, path = "", "", f"{folder}/"
    longest = -1
    for line in table.splitlines():
        _, point, own_kind, own_options, *_ = line.split(" ")
        point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), point).rstrip("/")
        # Of two mounts at one point, such as an automounter's and the real one, the later counts.
        if path.startswith(f"{point}/") and len(point) >= longest:
            longest, kind, options = len(point), own_kind.removeprefix("fuse."), own_options
    if not _NETWORK_KINDS.fullmatch(kind):
        return None
    flags = set(options.split(","))
    if kind.startswith("nfs"):
        return NetworkMount(kind, "local_lock=none" in flags and "nolock" not in flags)
    return NetworkMount(kind, kind == "lustre" and "flock" in flags)
