//! Print a session's net change as a patch.
