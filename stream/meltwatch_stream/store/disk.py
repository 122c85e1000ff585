"""Whether a place is fit for a data folder."""

from pathlib import Path

import psutil

from meltwatch_models.errors import InputError

_NETWORK = {
    "nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "davfs", "ceph", "fuse.sshfs",
    "fuse.glusterfs", "fuse.rclone", "fuse.s3fs", "fuse.gvfsd-fuse",
}  # fmt: skip


def refuse_network_drive(path: Path) -> None:
    """SQLite's write-ahead log needs memory that all its users share, and so one machine."""
    place = path.resolve()  # on Windows this turns a mapped drive into its share
    mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    kind = next((mounts[each] for each in (place, *place.parents) if each in mounts), "")
    if kind in _NETWORK or place.drive.startswith("\\\\"):
        raise InputError(
            f"{path} is on a network drive, where a data folder can be corrupted; move it to a "
            "local disk, and put jobs on the network with `meltwatch jobs archive`"
        )
