//! What importers and hooks record besides steps.

super::own_events! {}
