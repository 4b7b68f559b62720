fn main() -> std::process::ExitCode {
    // glibc would give each thread a heap of its own, and keep them all. With 1,000 agents that cost 11 MiB at rest.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes only integers, and no other thread exists yet.
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1);
    }
    // SQLite would take a lock at each allocation, to keep a count that nothing reads.
    // SAFETY: it takes only integers, and SQLite has not been started yet.
    unsafe {
        rusqlite::ffi::sqlite3_config(rusqlite::ffi::SQLITE_CONFIG_MEMSTATUS, 0);
    }
    sessionwarden::main()
}
