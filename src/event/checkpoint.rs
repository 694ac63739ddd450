//! A signed statement of how long a history is and what it holds: C2SP tlog-checkpoint.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::ids::{EventHash, SessionId};
use super::key::{PrivateKey, PublicKey};
use super::merkle::{TreeHash, TreeHead};
use crate::error::{Error, Result};

const SIGNATURE_PREFIX: &str = "— ";

/// A signed note that gives the size and Merkle root of a history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Checkpoint {
    /// Names the history; see [`Checkpoint::origin_of`].
    pub(crate) origin: String,
    /// The number of events that it covers.
    pub(crate) size: u64,
    pub(crate) root: TreeHash,
    /// The whole note, with its signatures.
    pub(crate) text: String,
}

/// Parses a hash in Base64.
pub(crate) fn tree_hash(base64: &str) -> Option<TreeHash> {
    BASE64_STANDARD.decode(base64).ok()?.try_into().ok()
}

/// Parses a number with no sign and no leading zero.
pub(crate) fn decimal(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number: &u64| number.to_string() == text)
}

impl Checkpoint {
    pub(crate) const MAX_BYTES: usize = 64 << 10;

    /// The origin line for a session. It includes the hash of the `first` event, so that two
    /// sessions of one name never share an origin.
    pub(crate) fn origin_of(session: &SessionId, first: EventHash) -> String {
        format!("agentlog/{session}/{}", &first.hex().as_str()[..32])
    }

    /// The session that the origin names.
    pub(crate) fn session(&self) -> Option<SessionId> {
        self.origin.strip_prefix("agentlog/")?.split_once('/')?.0.parse().ok()
    }

    /// Makes and signs the checkpoint of a tree.
    pub(crate) fn sign(origin: String, size: u64, root: TreeHash, key: &PrivateKey) -> Self {
        let body = format!("{origin}\n{size}\n{}\n", BASE64_STANDARD.encode(root));
        let signature =
            BASE64_STANDARD.encode([&key.public.id()[..], &key.sign(body.as_bytes())].concat());
        Self {
            origin,
            size,
            root,
            text: format!("{body}\n{SIGNATURE_PREFIX}{} {signature}\n", key.public.name),
        }
    }

    /// Parses a note. It checks no signature: see [`Checkpoint::require_signed_by`].
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let parsed = text.rsplit_once("\n\n").and_then(|(body, signatures)| {
            let mut lines = body.split('\n');
            let origin = lines.next()?.to_owned();
            let size = decimal(lines.next()?)?;
            let root = tree_hash(lines.next()?)?;
            let is_signed = signatures.ends_with('\n')
                && signatures.lines().all(|line| line.starts_with(SIGNATURE_PREFIX));
            let is_plain =
                !text.contains(|character: char| character.is_control() && character != '\n');
            (is_signed && is_plain && size > 0).then(|| Self {
                origin,
                size,
                root,
                text: text.to_owned(),
            })
        });
        parsed.ok_or_else(|| {
            Error::damaged("it is no checkpoint, or is not whole").hint(
                "a checkpoint is three lines, a blank one and a signature, \
                       as `agentlog checkpoint` prints it",
            )
        })
    }

    /// Refuses unless `key` signed the checkpoint, and every signature in its name is valid.
    pub(crate) fn require_signed_by(&self, key: &PublicKey) -> Result<()> {
        let (body, lines) = self.text.split_at(self.text.rfind("\n\n").map_or(0, |at| at + 1));
        let signatures: Vec<_> = lines.lines().filter_map(|line| signature_by(key, line)).collect();
        if signatures.is_empty() {
            let message = format!("the checkpoint is not signed by {}", key.label());
            return Err(Error::damaged(message).hint(
                "get the signer's public key by a route that you trust, and not with the record",
            ));
        }
        if !signatures.iter().all(|signature| key.has_signed(body.as_bytes(), signature)) {
            let message = format!("the checkpoint was changed after {} signed it", key.label());
            return Err(Error::damaged(message));
        }
        Ok(())
    }

    /// The tree that it covers.
    pub(crate) fn tree(&self) -> TreeHead {
        TreeHead { size: self.size, root: self.root }
    }
}

/// The signature on a signature line, if the line has the name and id of `key`.
fn signature_by(key: &PublicKey, line: &str) -> Option<Vec<u8>> {
    let (name, base64) = line.strip_prefix(SIGNATURE_PREFIX)?.split_once(' ')?;
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    let signature = bytes.strip_prefix(&key.id())?;
    (name == key.name).then(|| signature.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_change_to_a_checkpoint_or_a_key_goes_unnoticed() {
        let key = PrivateKey::new("audit", &[7; 32]).unwrap();
        assert_eq!(
            PrivateKey::parse(&key.secret_text()).unwrap().public,
            key.public.to_string().parse().unwrap()
        );
        assert!(
            key.secret_text().parse::<PublicKey>().unwrap_err().to_string().contains("private")
        );
        assert!(key.public.to_string().replace("audit", "admin").parse::<PublicKey>().is_err());
        let streamed = key.sign_stream(|take| [b"a", b"b"].map(|part| take(part)).len() == 2);
        assert_eq!(streamed, Some(key.sign(b"ab")));

        let text = Checkpoint::sign("agentlog/s/0".into(), 12, [1; 32], &key).text;
        let check =
            |text: &str, key: &PrivateKey| Checkpoint::parse(text)?.require_signed_by(&key.public);
        check(&text, &key).unwrap();
        assert!(check(&text, &PrivateKey::new("audit", &[8; 32]).unwrap()).is_err());
        for (at, old) in text.char_indices() {
            let changed = format!(
                "{}{}{}",
                &text[..at],
                if old == '1' { '2' } else { '1' },
                &text[at + old.len_utf8()..]
            );
            assert!(
                check(&changed, &key).is_err() && check(&text[..at], &key).is_err(),
                "{changed}"
            );
        }
    }
}
