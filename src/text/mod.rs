//! Text for people: figures in words, and recorded text made safe for a terminal or a page.
//! Also recorded paths, which are handled as text. Pure.

mod decode;
mod figures;
mod markdown;
pub(crate) mod paths;
mod terminal;

pub(crate) use self::decode::{decode, decode_if_valid, decode_stream, decode_utf8};
pub(crate) use self::figures::{Progress, counted, dollars, duration, number, size, size_limit};
pub(crate) use self::markdown::{as_text, as_text_up_to};
pub(crate) use self::terminal::{
    clean, clean_except, clip, is_unsafe, listed, one_line, shell_word,
};
