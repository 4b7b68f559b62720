//! Unfinished work claims its sessions, shows, and is finished first.
