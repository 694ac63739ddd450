//! Restores the secrets of a source that was repaired in its masked form.

use std::collections::{BTreeMap, VecDeque};

use crate::event::Masker;

/// How each masked secret starts.
pub(in crate::review) const MASK_START: &str = "[masked:";

/// Puts back the secrets that are masked in `text`, from the lines of `exact` that held them.
///
/// `None` if a line with a mask is not, once masked, a line of `exact`.
pub(in crate::review) fn unmask(text: &str, exact: &str, masker: &Masker) -> Option<String> {
    if !text.contains(MASK_START) {
        return Some(text.into());
    }
    let mut originals = BTreeMap::<_, VecDeque<_>>::new();
    for line in exact.lines() {
        originals
            .entry(masker.mask(line).unwrap_or_else(|| line.into()))
            .or_default()
            .push_back(line);
    }
    let restore = |line: &str| {
        let (body, ending) = line.split_at(line.trim_end_matches(['\r', '\n']).len());
        let original =
            if body.contains(MASK_START) { originals.get_mut(body)?.pop_front()? } else { body };
        Some([original, ending].concat())
    };
    text.split_inclusive('\n').map(restore).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_comes_back_only_in_a_line_that_is_as_it_was() {
        let (masker, exact) = (
            Masker::default(),
            "password = 'hunter2-one'\r\npassword = 'hunter2-two'\r\nn = 1\r\n",
        );
        let masked = masker.mask(exact).unwrap();
        assert_eq!(
            unmask(&masked.replace("n = 1", "n = 2"), exact, &masker).unwrap(),
            exact.replace("n = 1", "n = 2")
        );
        assert_eq!(unmask(&masked.replace("password", "print"), exact, &masker), None);
    }
}
