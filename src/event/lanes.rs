//! Hashes many short lines at once, one in each lane of the processor's vectors.
//!
//! `blake3::hash` spreads only an input of several KiB over the lanes, and a line is far shorter. This
//! calls the crate's own kernels, whose interface it does not promise to keep; so Cargo.toml pins it.

use std::ops::Range;

use blake3::IncrementCounter;
use blake3::platform::{Platform, le_bytes_from_words_32, words_from_le_bytes_32};

use super::envelope::HASH_PREFIX;
use super::ids::EventHash;

const BLOCK: usize = blake3::BLOCK_LEN;
/// From section 2 of the BLAKE3 specification.
const IV: [u32; 8] = [
    0x6a09_e667,
    0xbb67_ae85,
    0x3c6e_f372,
    0xa54f_f53a,
    0x510e_527f,
    0x9b05_688c,
    0x1f83_d9ab,
    0x5be0_cd19,
];
const CHUNK_START: u8 = 1;
const CHUNK_END: u8 = 2;
const ROOT: u8 = 8;

/// Of the `chosen` inputs, each of which has more than `N` bytes, and at most a block more.
fn hash_alike<const N: usize>(
    inputs: &[&[u8]],
    chosen: &[usize],
    hashes: &mut [Option<EventHash>],
) {
    let (platform, mut states) = (Platform::detect(), vec![[0; 32]; chosen.len()]);
    let starts: Vec<&[u8; N]> = chosen.iter().filter_map(|at| inputs[*at].first_chunk()).collect();
    platform.hash_many(
        &starts,
        &IV,
        0,
        IncrementCounter::No,
        0,
        CHUNK_START,
        0,
        states.as_flattened_mut(),
    );
    for (at, state) in chosen.iter().zip(&states) {
        let (mut state, rest, mut last) =
            (words_from_le_bytes_32(state), &inputs[*at][N..], [0; BLOCK]);
        last[..rest.len()].copy_from_slice(rest);
        platform.compress_in_place(&mut state, &last, rest.len() as u8, 0, CHUNK_END | ROOT);
        hashes[*at] = Some(EventHash(le_bytes_from_words_32(&state)));
    }
}

/// What each of these stored `lines` of `bytes` hashes to, where it is of a length that gains by this.
/// `bytes` is left as it was.
pub(crate) fn hash_lines(bytes: &mut [u8], lines: &[Range<usize>]) -> Vec<Option<EventHash>> {
    const COMMA: usize = HASH_PREFIX - 1;
    let fits = |line: &Range<usize>| {
        (BLOCK + 1..=blake3::CHUNK_LEN).contains(&line.len().saturating_sub(COMMA))
    };
    let mut by_blocks = <[Vec<usize>; 16]>::default();
    for (at, line) in lines.iter().enumerate() {
        if fits(line) && bytes[line.start + COMMA] == b',' {
            bytes[line.start + COMMA] = b'{';
            by_blocks[(line.len() - COMMA - 1) / BLOCK].push(at);
        }
    }
    let inputs: Vec<_> = lines
        .iter()
        .map(|line| bytes.get(line.start + COMMA..line.end).unwrap_or_default())
        .collect();
    let mut hashes = vec![None; lines.len()];
    macro_rules! for_each_length {
        ($($blocks:literal)*) => { $(hash_alike::<{ $blocks * BLOCK }>(&inputs, &by_blocks[$blocks], &mut hashes);)* };
    }
    for_each_length!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    by_blocks.iter().flatten().for_each(|at| bytes[lines[*at].start + COMMA] = b',');
    hashes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_every_length_get_the_plain_hash() {
        let (mut bytes, mut lines) = (Vec::new(), Vec::new());
        for length in 0..1200 {
            lines.push(bytes.len()..bytes.len() + length);
            bytes.extend(
                (0..length)
                    .map(|at| if at == HASH_PREFIX - 1 { b',' } else { (at * length) as u8 }),
            );
        }
        let before = bytes.clone();
        let hashes = hash_lines(&mut bytes, &lines);
        assert_eq!((hashes.iter().flatten().count(), &bytes), (1024 - 64, &before));
        for (line, hash) in lines.into_iter().zip(hashes).filter_map(|(line, it)| Some((line, it?)))
        {
            assert_eq!(
                hash.0,
                *blake3::hash(&[b"{", &bytes[line][HASH_PREFIX..]].concat()).as_bytes()
            );
        }
    }
}
