//! One line of a transcript.
