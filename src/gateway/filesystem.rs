//! Filesystems on which SQLite's WAL is unsafe, because its shared memory or locks do not reach every user.

use std::path::Path;

/// The name of such a filesystem, if `path` is on one.
pub fn unsafe_for_wal(path: &Path) -> Option<&'static str> {
    name_if_unsafe(&path.ancestors().find_map(|folder| nix::sys::statfs::statfs(folder).ok())?)
}

#[cfg(target_os = "linux")]
fn name_if_unsafe(filesystem: &nix::sys::statfs::Statfs) -> Option<&'static str> {
    // The numbers are from linux/magic.h. virtiofs reports itself as FUSE.
    match filesystem.filesystem_type().0 as u32 {
        0x6969 => Some("NFS"),
        0x0102_1997 => Some("9p"),
        0x6573_5546 => Some("virtiofs or FUSE"),
        0x517b | 0xff53_4d42 | 0xfe53_4d42 => Some("SMB"),
        0x00c3_6400 => Some("CephFS"),
        _ => None,
    }
}

#[cfg(not(target_os = "linux"))]
fn name_if_unsafe(filesystem: &nix::sys::statfs::Statfs) -> Option<&'static str> {
    ["nfs", "smbfs", "afpfs", "webdav"].into_iter().find(|name| *name == filesystem.filesystem_type_name())
}
