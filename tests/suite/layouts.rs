//! Where the stores are, in every layout that a gateway accepts.
