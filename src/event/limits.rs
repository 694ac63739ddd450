//! The limits of the stored format.

/// The longest stored line, without its newline.
pub(crate) const MAX_EVENT_BYTES: usize = 1 << 20;
/// The deepest nesting of arrays and objects; the event itself is level 1.
pub(crate) const MAX_DEPTH: usize = 64;
/// The largest item of content, and so the longest line of input.
pub(crate) const MAX_CONTENT_BYTES: usize = 128 << 20;
/// The largest integer that every JSON reader holds exactly: 2^53 - 1.
pub(super) const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
