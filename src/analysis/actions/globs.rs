//! Tells whether two globs can name the same file. The libraries only hold a glob against a path.

/// Whether `word` has a wildcard.
pub(super) fn is_glob(word: &str) -> bool {
    word.contains(['*', '?', '['])
}

/// Whether some file name matches both globs.
pub(super) fn names_overlap(one: &str, other: &str) -> bool {
    overlap(&pieces(one), &pieces(other), |a, b| a == b || *a == '?' || *b == '?')
}

/// Whether the glob `path` can name what `pattern` does. Only in the latter is `**` several folders.
pub(super) fn paths_overlap(path: &str, pattern: &str) -> bool {
    let path: Vec<_> = path.split('/').filter(|part| !part.is_empty()).map(Piece::One).collect();
    let parts = pattern.split('/').filter(|part| !part.is_empty());
    let pattern: Vec<_> =
        parts.map(|part| if part == "**" { Piece::Many } else { Piece::One(part) }).collect();
    overlap(&path, &pattern, |a, b| names_overlap(a, b))
}

/// A part of a glob: one character or folder, or any number of them.
enum Piece<T> {
    One(T),
    Many,
}

/// The pieces of a glob for one name. `[ab]` counts as `?`, and `{a,b}` as `*`.
fn pieces(glob: &str) -> Vec<Piece<char>> {
    let mut pieces = Vec::new();
    let mut characters = glob.chars();
    while let Some(character) = characters.next() {
        pieces.push(match character {
            '*' => Piece::Many,
            '[' if characters.any(|next| next == ']') => Piece::One('?'),
            '{' if characters.any(|next| next == '}') => Piece::Many,
            _ => Piece::One(character),
        });
    }
    pieces
}

fn overlap<T>(one: &[Piece<T>], other: &[Piece<T>], agree: impl Fn(&T, &T) -> bool) -> bool {
    // Which starts of `other` can match the same text as the part of `one` that has been read.
    let mut reached = vec![false; other.len() + 1];
    reached[0] = true;
    for left in one.iter().map(Some).chain([None]) {
        let mut next = vec![false; other.len() + 1];
        for index in 0..=other.len() {
            match (left, other.get(index)) {
                _ if !reached[index] => {}
                (None, None) => return true,
                (Some(Piece::Many), right) | (_, right @ Some(Piece::Many)) => {
                    next[index] = true;
                    if right.is_some() {
                        reached[index + 1] = true;
                    }
                }
                (Some(Piece::One(a)), Some(Piece::One(b))) => next[index + 1] |= agree(a, b),
                _ => {}
            }
        }
        reached = next;
    }
    false
}
