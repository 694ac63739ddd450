//! Named Ed25519 keys, written as C2SP signed-note has them, so that Go's `note` reads them too.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::hazmat::{ExpandedSecretKey, raw_sign_byupdate};
use ed25519_dalek::{Signature, SignatureError, Signer, SigningKey, VerifyingKey};
use sha2::{Digest, Sha256, Sha512};

use crate::error::{Error, Result};

/// The byte that names the algorithm, which comes before a key's own.
const ED25519: u8 = 1;
/// How the file of a private key starts.
pub(crate) const PRIVATE_KEY_PREFIX: &str = "PRIVATE+KEY+";

/// A named key that checks signatures. It prints and parses as `name+id+key`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PublicKey {
    pub(crate) name: String,
    key: VerifyingKey,
}

impl PublicKey {
    /// The first four bytes of SHA-256(name, newline, 0x01, key).
    pub(super) fn id(&self) -> [u8; 4] {
        let named = Sha256::new().chain_update(&self.name).chain_update([b'\n', ED25519]);
        let hash = named.chain_update(self.key).finalize();
        std::array::from_fn(|at| hash[at])
    }

    /// `name+id`, which is short, but is no proof of which key is meant.
    pub(crate) fn label(&self) -> String {
        format!("{}+{}", self.name, const_hex::encode(self.id()))
    }

    /// `name+id+key` for the `bytes` of this key, or of its private half.
    fn encode(&self, bytes: &[u8; 32]) -> String {
        format!("{}+{}", self.label(), BASE64_STANDARD.encode([&[ED25519], &bytes[..]].concat()))
    }

    pub(crate) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature)
            .is_ok_and(|signature| self.key.verify_strict(message, &signature).is_ok())
    }
}

/// The name and the bytes in `name+id+key`. The caller checks the id, by printing the key again.
fn parse_fields(text: &str) -> Option<(String, [u8; 32])> {
    let mut fields = text.splitn(3, '+');
    let (name, bytes) = (fields.next()?, BASE64_STANDARD.decode(fields.nth(1)?).ok()?);
    Some((name.to_owned(), bytes.strip_prefix(&[ED25519])?.try_into().ok()?))
        .filter(|_| is_name(name))
}

fn is_name(name: &str) -> bool {
    (1..=100).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'+')
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.encode(self.key.as_bytes()))
    }
}

impl FromStr for PublicKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let key = parse_fields(text).and_then(|(name, bytes)| {
            Some(Self { name, key: VerifyingKey::from_bytes(&bytes).ok()? })
        });
        let what = if text.starts_with(PRIVATE_KEY_PREFIX) {
            "is a private key, which must stay with its owner"
        } else {
            "is no public key, or is not whole"
        };
        key.filter(|key| key.to_string() == text).ok_or_else(|| {
            Error::refused(format!("that {what}"))
                .hint("a public key is the line NAME+ID+KEY that `agentlog key show FILE` prints")
        })
    }
}

/// A named key that signs.
pub(crate) struct PrivateKey {
    pub(crate) public: PublicKey,
    key: SigningKey,
}

impl PrivateKey {
    pub(crate) fn new(name: &str, seed: &[u8; 32]) -> Result<Self> {
        if !is_name(name) {
            return Err(Error::refused(
                "a key's name is 1 to 100 ASCII characters, with no space or +",
            ));
        }
        let key = SigningKey::from_bytes(seed);
        Ok(Self { public: PublicKey { name: name.to_owned(), key: key.verifying_key() }, key })
    }

    /// Parses what [`PrivateKey::secret_text`] wrote.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let key = text
            .strip_prefix(PRIVATE_KEY_PREFIX)
            .and_then(parse_fields)
            .and_then(|(name, seed)| Self::new(&name, &seed).ok());
        key.filter(|key| key.secret_text() == text).ok_or_else(|| {
            Error::refused("it is no private key, or is not whole")
                .hint("`agentlog key new NAME` makes one")
        })
    }

    /// The key as its file holds it: `PRIVATE+KEY+name+id+seed`.
    pub(crate) fn secret_text(&self) -> String {
        format!("{PRIVATE_KEY_PREFIX}{}", self.public.encode(self.key.as_bytes()))
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.key.sign(message).to_bytes()
    }

    /// Signs a message too long to hold in memory, which `feed` gives in pieces.
    ///
    /// `feed` is called twice, and returns whether it gave the whole message. Two different
    /// messages would give the key away, so the result is `None` unless both calls gave the same
    /// bytes.
    pub(crate) fn sign_stream(
        &self,
        feed: impl Fn(&mut dyn FnMut(&[u8])) -> bool,
    ) -> Option<[u8; 64]> {
        let first = std::cell::OnceCell::new();
        let pass = |hasher: &mut Sha512| {
            let mut seen = blake3::Hasher::new();
            let is_whole = feed(&mut |bytes| {
                hasher.update(bytes);
                seen.update(bytes);
            });
            let is_same = *first.get_or_init(|| seen.finalize()) == seen.finalize();
            if is_whole && is_same { Ok(()) } else { Err(SignatureError::new()) }
        };
        let signed = raw_sign_byupdate(
            &ExpandedSecretKey::from(self.key.as_bytes()),
            pass,
            &self.public.key,
        );
        signed.ok().map(|signature| signature.to_bytes())
    }
}
