//! Identifiers, each with its own type so that two cannot be swapped.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::error::{Error, excerpt};

/// Defines a 32-byte value written as 64 lower-case hex digits.
macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
        #[repr(transparent)]
        pub(crate) struct $name(pub(crate) [u8; 32]);

        impl $name {
            /// Parses exactly 64 lower-case hex digits.
            #[inline]
            pub(crate) fn from_hex(text: &str) -> Option<Self> {
                let upper = text.bytes().fold(false, |seen, byte| seen | byte.is_ascii_uppercase());
                if upper || text.len() != 64 {
                    return None;
                }
                const_hex::decode_to_array(text).ok().map(Self)
            }

            /// The digits, without an allocation.
            #[inline]
            pub(crate) fn hex(&self) -> const_hex::Buffer<32> {
                let mut digits = const_hex::Buffer::new();
                digits.format(&self.0);
                digits
            }

            /// The first eight bytes, which are as evenly spread as the whole.
            pub(crate) fn key(&self) -> u64 {
                bytemuck::pod_read_unaligned(&self.0[..8])
            }
        }

        impl Hash for $name {
            fn hash<H: Hasher>(&self, state: &mut H) {
                state.write_u64(self.key());
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.hex().as_str())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.hex().as_str())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::from_hex(&Cow::<str>::deserialize(deserializer)?)
                    .ok_or_else(|| de::Error::custom("expected 64 lower-case hex digits"))
            }
        }
    };
}

hex_id! {
    /// BLAKE3 of the RFC 8785 form of an event without its `hash`.
    EventHash
}
hex_id! {
    /// BLAKE3 of a [`Digest`], keyed with a [`Salt`]: it names content without revealing it.
    ContentId
}
hex_id! {
    /// Plain BLAKE3 of an item of content. It lets a guess be tested, so it never enters a log.
    Digest
}
hex_id! {
    /// Random bytes, drawn once for each distinct item of content.
    Salt
}

impl EventHash {
    /// The twelve digits shown to people.
    pub(crate) fn short(&self) -> String {
        self.hex().as_str()[..12].to_owned()
    }
}

impl FromStr for EventHash {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::from_hex(&text.trim().to_ascii_lowercase())
            .ok_or_else(|| Error::usage("a whole hash is needed here: 64 hex digits"))
    }
}

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    /// The digest of all that `bytes` gives, which need not fit in memory.
    pub(crate) fn of_stream(bytes: impl std::io::Read) -> std::io::Result<Self> {
        Ok(Self(blake3::Hasher::new().update_reader(bytes)?.finalize().into()))
    }
}

impl ContentId {
    pub(crate) fn of(salt: &Salt, digest: &Digest) -> Self {
        Self(blake3::keyed_hash(&salt.0, &digest.0).into())
    }
}

/// The first 4 to 64 digits of an [`EventHash`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct HashPrefix {
    /// The digits, followed by zeros.
    padded: EventHash,
    digits: usize,
}

impl HashPrefix {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let padded = EventHash::from_hex(&format!("{:0<64}", text.to_ascii_lowercase()))?;
        (text.len() >= 4).then_some(Self { padded, digits: text.len() })
    }

    pub(crate) fn matches(&self, hash: &EventHash) -> bool {
        hash.0[..2] == self.padded.0[..2] && self.differences(hash) == 0
    }

    /// Whether this could be the start of `hash` with a few digits mistyped.
    pub(crate) fn resembles(&self, hash: &EventHash) -> bool {
        self.digits >= 8 && self.differences(hash) <= (self.digits / 6).min(8)
    }

    /// How many of its digits differ from those of `hash`.
    fn differences(&self, hash: &EventHash) -> usize {
        let digit = |of: &EventHash, at: usize| (of.0[at / 2] >> (4 * (1 - at % 2))) & 0xf;
        (0..self.digits).filter(|&at| digit(hash, at) != digit(&self.padded, at)).count()
    }
}

impl From<EventHash> for HashPrefix {
    fn from(padded: EventHash) -> Self {
        Self { padded, digits: 64 }
    }
}

/// The name of a session: 1 to 128 of `A-Z a-z 0-9 . _ -`, starting with a letter or digit, and so
/// safe as the name of a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct SessionId(String);

impl SessionId {
    const MAX_LEN: usize = 128;

    fn allows(byte: u8) -> bool {
        byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-')
    }

    /// A valid id for any text. Texts that differ get ids that differ.
    pub(crate) fn from_foreign(text: &str) -> Self {
        text.parse().unwrap_or_else(|_| {
            let safe = text.bytes().skip_while(|byte| !byte.is_ascii_alphanumeric()).take(100);
            let safe: String =
                safe.map(|byte| if Self::allows(byte) { char::from(byte) } else { '_' }).collect();
            let stem = if safe.is_empty() { "session" } else { &safe };
            Self(format!("{stem}-{}", &Digest::of(text.as_bytes()).hex().as_str()[..12]))
        })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for SessionId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let starts_well = text.starts_with(|first: char| first.is_ascii_alphanumeric());
        if starts_well && text.len() <= Self::MAX_LEN && text.bytes().all(Self::allows) {
            return Ok(Self(text.to_owned()));
        }
        Err(Error::refused(format!(
            "`{}` is not a session id: use 1 to 128 of A-Z a-z 0-9 . _ -, starting with a letter \
             or digit",
            excerpt(text)
        )))
    }
}

impl TryFrom<String> for SessionId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn session_ids_stay_inside_their_folder() {
        for bad in ["", ".", "..", "../a", "a/b", "a\\b", "-a", "a b", "é", &"a".repeat(129)] {
            assert!(bad.parse::<SessionId>().is_err(), "{bad}");
            let made = SessionId::from_foreign(bad);
            assert!(made.as_str().parse::<SessionId>().is_ok(), "{made}");
        }
        assert_ne!(SessionId::from_foreign("a/b"), SessionId::from_foreign("a b"));
        assert_eq!(SessionId::from_foreign("sess_a.1").as_str(), "sess_a.1");
    }

    #[test]
    fn prefixes_match_digit_by_digit() {
        let hash = EventHash::from_hex(&"0123456789abcdef".repeat(4)).unwrap();
        let prefix = |text| HashPrefix::parse(text).unwrap();
        assert!(prefix("01234").matches(&hash) && prefix("0123456789AB").matches(&hash));
        assert!(!prefix("01235").matches(&hash));
        assert!(prefix("0123456798ab").resembles(&hash));
        assert!(!prefix("ffff456789ab").resembles(&hash));
        assert!(HashPrefix::parse("012").is_none() && HashPrefix::parse("0x12").is_none());
    }
}
