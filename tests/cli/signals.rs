//! What `diagnose` and `metrics` say of conversations.
