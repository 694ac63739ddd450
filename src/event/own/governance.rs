//! Policies and legal holds.

super::own_events! {}
