//! What a review, a repair and a drive record.

super::own_events! {}
