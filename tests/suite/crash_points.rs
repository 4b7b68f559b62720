//! Each command, killed at each crash point that it reaches, with other work before the recovery.
