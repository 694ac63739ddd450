//! Turns the bytes of a file that a user saved into text: UTF-8, or what its byte order mark says.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The text of a whole file, without its mark. Bytes that spell no character become U+FFFD.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// The text of part of a [`decode_stream`]. Bytes that spell no character become U+FFFD.
///
/// It gives what `String::from_utf8_lossy` does, but is quicker, which an import notices.
pub(crate) fn decode_utf8(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode_without_bom_handling(bytes).0
}

/// A stream as UTF-8, without its mark. Bad UTF-8 passes through, so the reader can name its line.
pub(crate) fn decode_stream(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Like [`decode`], for a file that may not be text: `None` if any bytes spell no character.
pub(crate) fn decode_if_valid(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])
}
