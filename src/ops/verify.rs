//! LEGACY: not moved here yet.
