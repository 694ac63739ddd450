//! Puts the parts of a message together.

/// `texts` with a blank line between each two. `None` if that leaves nothing.
pub(in crate::import::formats) fn as_paragraphs(
    texts: impl IntoIterator<Item = String>,
) -> Option<String> {
    texts.into_iter().reduce(|all, text| all + "\n\n" + &text).filter(|all| !all.is_empty())
}
