//! The scanner's stored form of a value, which `docs/format.md` describes: a line of JSON, a line of
//! sizes, and then buffers of those sizes.

use serde::de::DeserializeOwned;

/// Splits a stored value into its tree and its buffers.
///
/// `None` if it is malformed, as it is once masking has changed the size of a buffer.
pub(super) fn split<T: DeserializeOwned>(bytes: &[u8]) -> Option<(T, Vec<&[u8]>)> {
    let mut parts = bytes.splitn(3, |byte| *byte == b'\n');
    let tree = serde_json::from_slice(parts.next()?).ok()?;
    let sizes: Vec<usize> = parts.next().map_or(Ok(Vec::new()), serde_json::from_slice).ok()?;
    let mut rest = parts.next().unwrap_or_default();
    let buffers = sizes.into_iter().map(|size| rest.split_off(..size)).collect::<Option<_>>()?;
    rest.is_empty().then_some((tree, buffers))
}
