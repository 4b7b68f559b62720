//! Starts the trial's process in a group of its own and, where the system allows that, with no network but its own.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::libc;

#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    Normal,
    Low,
}

/// A tenth of a core that others want too. At the lowest priority a busy machine would never let a trial end.
const LOW: libc::c_int = 10;

/// Containers and some distributions allow no namespace. There `no-network.cjs` alone keeps the gateway in.
pub fn spawn(priority: Priority, command: impl Fn() -> Command) -> io::Result<Child> {
    let prepared = || {
        let mut command = command();
        command.process_group(0);
        if priority == Priority::Low {
            // SAFETY: the closure makes one system call, with an integer.
            unsafe {
                command.pre_exec(|| {
                    libc::nice(LOW);
                    Ok(())
                })
            };
        }
        command
    };
    #[cfg(target_os = "linux")]
    if let Ok(child) = namespace::own_network(&mut prepared()).spawn() {
        return Ok(child);
    }
    prepared().spawn()
}

#[cfg(target_os = "linux")]
mod namespace {
    use std::ffi::CStr;
    use std::io;
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use nix::errno::Errno;
    use nix::fcntl::{OFlag, open};
    use nix::libc;
    use nix::sched::{CloneFlags, unshare};
    use nix::sys::stat::Mode;
    use nix::unistd::{getegid, geteuid, write};

    pub fn own_network(command: &mut Command) -> &mut Command {
        let (user, group) = (format!("{0} {0} 1", geteuid()), format!("{0} {0} 1", getegid()));
        let enter = move || {
            // Only root can do without a user namespace. In one, the user keeps their own id.
            if unshare(CloneFlags::CLONE_NEWNET).is_err() {
                unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
                set(c"/proc/self/uid_map", &user)?;
                set(c"/proc/self/setgroups", "deny")?;
                set(c"/proc/self/gid_map", &group)?;
            }
            start_loopback()
        };
        // SAFETY: the closure only makes system calls. It allocates nothing, and takes no lock.
        unsafe { command.pre_exec(enter) }
    }

    fn set(file: &CStr, value: &str) -> nix::Result<usize> {
        write(open(file, OFlag::O_WRONLY, Mode::empty())?, value.as_bytes())
    }

    fn start_loopback() -> io::Result<()> {
        // SAFETY: all zeros is a valid `ifreq`, and it outlives the call that reads it. The socket closes at exec.
        unsafe {
            let socket = Errno::result(libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0))?;
            let mut request: libc::ifreq = std::mem::zeroed();
            request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
            request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
            Errno::result(libc::ioctl(socket, libc::SIOCSIFFLAGS as _, &request))?;
        }
        Ok(())
    }
}
