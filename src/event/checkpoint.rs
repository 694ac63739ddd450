//! A signed statement of how long a history is and what it holds: C2SP tlog-checkpoint.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::ids::{EventHash, SessionId};
use super::key::{PrivateKey, PublicKey};
use super::merkle::TreeHash;
use crate::error::{Error, Result};

const SIGNATURE: &str = "— ";

/// Parsing one checks no signature.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Checkpoint {
    pub(crate) origin: String,
    pub(crate) size: u64,
    pub(crate) root: TreeHash,
    /// The whole note, with its signatures.
    pub(crate) text: String,
}

pub(crate) fn tree_hash(base64: &str) -> Option<TreeHash> {
    BASE64_STANDARD.decode(base64).ok()?.try_into().ok()
}

/// A number with no sign and no leading zero.
pub(crate) fn decimal(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number: &u64| number.to_string() == text)
}

impl Checkpoint {
    pub(crate) const MAX_BYTES: usize = 64 << 10;

    /// With its `first` event in it, two sessions of one name never share an origin.
    pub(crate) fn origin_of(session: &SessionId, first: EventHash) -> String {
        format!("agentlog/{session}/{}", &first.hex().as_str()[..32])
    }

    pub(crate) fn session(&self) -> Option<SessionId> {
        self.origin.strip_prefix("agentlog/")?.split_once('/')?.0.parse().ok()
    }

    pub(crate) fn sign(origin: String, size: u64, root: TreeHash, key: &PrivateKey) -> Self {
        let body = format!("{origin}\n{size}\n{}\n", BASE64_STANDARD.encode(root));
        let signature =
            BASE64_STANDARD.encode([&key.public.id()[..], &key.sign(body.as_bytes())].concat());
        Self {
            origin,
            size,
            root,
            text: format!("{body}\n{SIGNATURE}{} {signature}\n", key.public.name),
        }
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let parsed = text.rsplit_once("\n\n").and_then(|(body, signatures)| {
            let mut lines = body.split('\n');
            let (origin, size, root) =
                (lines.next()?.to_owned(), decimal(lines.next()?)?, tree_hash(lines.next()?)?);
            let is_signed = signatures.ends_with('\n')
                && signatures.lines().all(|it| it.starts_with(SIGNATURE));
            let is_plain = !text.contains(|it: char| it.is_control() && it != '\n');
            (is_signed && is_plain && size > 0).then(|| Self {
                origin,
                size,
                root,
                text: text.to_owned(),
            })
        });
        parsed.ok_or_else(|| {
            Error::damaged("it is no checkpoint, or is not whole")
                .hint("a checkpoint is three lines, a blank one and a signature, as `agentlog checkpoint` prints it")
        })
    }

    pub(crate) fn require_signed_by(&self, key: &PublicKey) -> Result<()> {
        let (body, signatures) = self.text.split_at(self.text.rfind("\n\n").map_or(0, |at| at + 1));
        let its_own = signatures.lines().filter_map(|line| {
            let (name, signature) = line.strip_prefix(SIGNATURE)?.split_once(' ')?;
            Some(
                BASE64_STANDARD
                    .decode(signature)
                    .ok()?
                    .strip_prefix(&key.id())
                    .filter(|_| name == key.name)?
                    .to_vec(),
            )
        });
        match its_own.map(|signature| key.has_signed(body.as_bytes(), &signature)).min() {
            Some(true) => Ok(()),
            Some(false) => Err(Error::damaged(format!("the checkpoint was changed after {} signed it", key.label()))),
            None => Err(Error::damaged(format!("the checkpoint is not signed by {}", key.label()))
                .hint("get the signer's public key by a route that you trust, and not with the record")),
        }
    }

    pub(crate) fn tree(&self) -> (u64, TreeHash) {
        (self.size, self.root)
    }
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
        let streamed = key.sign_stream(|take| [b"a", b"b"].map(|it| take(it)).len() == 2);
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
