//! What the scanner records besides steps.

super::own_events! {}
