//! Seeing a gateway that runs, by every sign that one gives.
