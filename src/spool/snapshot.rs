//! A spool file at one moment: whether anyone is writing to it, and what tells it from a later state.

use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use nix::libc;

use super::identity::hash;

const HEAD_BYTES: u64 = 4096;

pub struct Snapshot {
    pub file: File,
    pub has_writer: bool,
    pub metadata: Metadata,
    /// The file's first bytes.
    pub head: Vec<u8>,
}

impl Snapshot {
    /// Never follows a link, and reads nothing but a regular file.
    pub fn of(path: &Path) -> std::io::Result<Self> {
        let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
        leave_access_time(&file);
        // In this order, a writer that has gone has left all its bytes in the length.
        let has_writer = has_writer(&file);
        let metadata = file.metadata()?;
        let mut head = Vec::new();
        if metadata.is_file() {
            head.resize(metadata.len().min(HEAD_BYTES) as usize, 0);
            let length = file.read_at(&mut head, 0)?;
            head.truncate(length);
        }
        Ok(Self { file, has_writer, metadata, head })
    }

    /// Changes with any write. The head is in it because file times can be too coarse to show a quick rewrite.
    pub fn fingerprint(&self) -> u64 {
        let found = &self.metadata;
        let numbers = [found.ino(), found.len(), found.mtime() as u64, found.mtime_nsec() as u64];
        hash(&[numbers.map(u64::to_le_bytes).as_flattened(), &self.head])
    }

    /// Tells the file from a later one with its inode. Zero where the filesystem does not record it.
    pub fn born(&self) -> u128 {
        let born = self.metadata.created().ok().and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
        born.unwrap_or_default().as_nanos()
    }

    /// Stays the same through writes and renames.
    pub fn inode_id(&self) -> u64 {
        hash(&[&self.metadata.ino().to_le_bytes()[..], &self.born().to_le_bytes()])
    }

    pub fn ends_in_newline(&self) -> std::io::Result<bool> {
        let mut end = [0];
        self.file.read_at(&mut end, self.metadata.len().saturating_sub(1))?;
        Ok(end == *b"\n")
    }
}

/// Otherwise each read would write the inode. Only the file's owner may ask for this, and others do without.
fn leave_access_time(_file: &File) {
    #[cfg(target_os = "linux")]
    let _ = nix::fcntl::fcntl(_file, nix::fcntl::FcntlArg::F_SETFL(nix::fcntl::OFlag::O_NOATIME));
}

/// The kernel refuses a read lease on a file that anyone has open for writing.
#[cfg(target_os = "linux")]
fn has_writer(file: &File) -> bool {
    use std::os::fd::AsRawFd;
    const F_SETSIG: libc::c_int = 10;
    let fd = file.as_raw_fd();
    // SAFETY: these calls take only integers, on a descriptor that `file` keeps open.
    unsafe {
        // A writer arriving while we hold the lease signals us: make that a signal which is ignored.
        if libc::fcntl(fd, F_SETSIG, libc::SIGURG) != 0 {
            return false;
        }
        let refused = libc::fcntl(fd, libc::F_SETLEASE, libc::F_RDLCK) != 0;
        let busy = refused && std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN);
        libc::fcntl(fd, libc::F_SETLEASE, libc::F_UNLCK);
        // Filesystems without leases of their own, such as NFS, also say EAGAIN, and for ever.
        busy && nix::sys::statfs::fstatfs(file)
            .is_ok_and(|fs| ![0x6969, 0xff53_4d42, 0xfe53_4d42].contains(&(fs.filesystem_type().0 as u32)))
    }
}

#[cfg(not(target_os = "linux"))]
fn has_writer(_: &File) -> bool {
    false
}
