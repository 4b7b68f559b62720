//! What each exact release does by default, and what is assumed of a later one.
