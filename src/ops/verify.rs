//! Checks a store, a session or an archive for damage, and checks signatures and proofs.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Checkpoint, EventHash, PublicKey, SessionId};
use crate::governance::{
    DEFAULT_MAX_ARCHIVE_BYTES, MAX_PROOF_BYTES, ProvedClaim, SignedPrefix, Verification,
    VerifiedSession, check_proof, check_signed, open_archive, read_checkpoint, read_public_key,
    verify_session, verify_store,
};
use crate::session::SessionChoice;
use crate::store::{History, read_text};

/// What to check, and what to require of it besides being intact.
#[derive(Default)]
pub(crate) struct VerifyRequest {
    pub(crate) target: VerifyTarget,
    /// A hash that the history must hold. One that was kept elsewhere exposes a rewritten log.
    pub(crate) expect: Option<EventHash>,
    pub(crate) signature: Option<RequiredSignature>,
}

/// The record to check.
#[derive(Default)]
pub(crate) enum VerifyTarget {
    /// Every session. An expected hash or a signature is about one history, so with either of those
    /// it is only the session of the given checkpoint, or else the current one.
    #[default]
    Store,
    /// One session, with the history that it inherits.
    Session(SessionId),
    /// An archive file. The store is not read.
    Archive {
        path: PathBuf,
        /// The most bytes that it may unpack to. By default, 8 GiB.
        max_bytes: Option<u64>,
    },
}

/// Whose signed checkpoint a record or a proof must match.
pub(crate) struct RequiredSignature {
    /// The signer's public key: its line of text, or the name of a file that holds the line.
    pub(crate) public_key: String,
    /// A file with a checkpoint that was kept apart, to use in place of the record's own.
    pub(crate) checkpoint: Option<PathBuf>,
}

/// What a check of every byte found.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Verified {
    /// Whether no damage was found.
    pub(crate) ok: bool,
    /// The sessions that are intact.
    pub(crate) sessions: Vec<VerifiedSession>,
    pub(crate) content: ContentCounts,
    /// How many events follow the expected hash, if one was given.
    pub(crate) events_after_expected: Option<u64>,
    /// What the checkpoint vouches for, if a public key was given.
    pub(crate) signed: Option<SignedPrefix>,
    /// What is unusual but is no damage, such as the remains of an interrupted write.
    pub(crate) warnings: Vec<String>,
    /// The first damage in each session.
    #[serde(serialize_with = "serialize_messages")]
    #[schemars(with = "Vec<String>")]
    pub(crate) damage: Vec<Error>,
    /// Whether the history has a checkpoint, and no public key was given to check it with.
    #[serde(skip)]
    pub(crate) has_unchecked_checkpoint: bool,
}

/// How many of the items of content that the events refer to are in each state.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub(crate) struct ContentCounts {
    /// Their bytes are there, and match their ids.
    pub(crate) present: u64,
    /// Their bytes were left out on purpose.
    pub(crate) not_kept: u64,
    /// Their bytes were erased.
    pub(crate) erased: u64,
    /// Those of the erased that a store gives as a copy without some text. Absent if there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) copied: Option<u64>,
}

/// A proof to check.
pub(crate) struct VerifyProofRequest {
    /// The file that holds it.
    pub(crate) proof: PathBuf,
    /// Its signer. A proof of growth also needs the checkpoint that it starts from.
    pub(crate) signature: RequiredSignature,
}

/// What a proof has shown.
pub(crate) struct VerifiedProof {
    pub(crate) claim: ProvedClaim,
    /// The checkpoint in the proof, which names the log that the claim is about.
    pub(crate) checkpoint: Checkpoint,
    /// The key that signed that checkpoint.
    pub(crate) key: PublicKey,
}

/// A [`RequiredSignature`] whose files have been read.
struct SignatureCheck {
    key: PublicKey,
    kept: Option<Checkpoint>,
}

/// The outcome of checking the bytes of a record, before any signature.
struct CheckedRecord {
    verification: Verification,
    /// The history, if a single one was checked and it is intact.
    intact_history: Option<History>,
}

/// Checks every event and every item of content of the target.
///
/// Damage is part of the answer. An error means that the check could not be made.
pub(crate) fn verify(context: &mut Context<'_>, request: &VerifyRequest) -> Result<Verified> {
    let signature = request.signature.as_ref().map(SignatureCheck::read).transpose()?;
    let kept = signature.as_ref().and_then(|signature| signature.kept.as_ref());
    let CheckedRecord { verification, intact_history } = check_record(context, request, kept)?;
    let verified = Verified::from(verification);
    let Some(history) = intact_history else { return Ok(verified) };
    let Some(SignatureCheck { key, .. }) = &signature else {
        let has_unchecked_checkpoint = matches!(history.checkpoint(), Ok(Some(_)));
        return Ok(Verified { has_unchecked_checkpoint, ..verified });
    };
    match check_signed(&history, key, kept) {
        Ok(signed) => Ok(Verified { signed: Some(signed), ..verified }),
        Err(error) => failed_verification(error).map(Verified::from),
    }
}

/// Checks a proof that `prove` made. It needs no store, and a proof that does not hold is an error.
pub(crate) fn verify_proof(request: &VerifyProofRequest) -> Result<VerifiedProof> {
    let SignatureCheck { key, kept } = SignatureCheck::read(&request.signature)?;
    let text = read_text(&request.proof, MAX_PROOF_BYTES)?;
    let (claim, checkpoint) = check_proof(&text, &key, kept.as_ref())
        .map_err(|error| error.at(request.proof.display()))?;
    Ok(VerifiedProof { claim, checkpoint, key })
}

fn check_record(
    context: &mut Context<'_>,
    request: &VerifyRequest,
    kept: Option<&Checkpoint>,
) -> Result<CheckedRecord> {
    match &request.target {
        VerifyTarget::Archive { path, max_bytes } => {
            let max_bytes = max_bytes.unwrap_or(DEFAULT_MAX_ARCHIVE_BYTES);
            check_archive(context, path, max_bytes, request.expect)
        }
        VerifyTarget::Session(session_id) => check_session(context, session_id, request.expect),
        VerifyTarget::Store if request.expect.is_none() && request.signature.is_none() => {
            let store = context.store();
            let verification = context.reading("verifying", None, || verify_store(store))?;
            Ok(CheckedRecord { verification, intact_history: None })
        }
        VerifyTarget::Store => {
            let session_id = match kept.and_then(Checkpoint::session) {
                Some(session_id) => session_id,
                None => context.session_id(&SessionChoice::Current)?,
            };
            check_session(context, &session_id, request.expect)
        }
    }
}

fn check_archive(
    context: &mut Context<'_>,
    path: &Path,
    max_bytes: u64,
    expect: Option<EventHash>,
) -> Result<CheckedRecord> {
    match context.reading("verifying", None, || open_archive(path, max_bytes, expect)) {
        Ok((archive, verification)) => CheckedRecord::new(verification, archive.history()),
        Err(error) => {
            Ok(CheckedRecord { verification: failed_verification(error)?, intact_history: None })
        }
    }
}

fn check_session(
    context: &mut Context<'_>,
    session_id: &SessionId,
    expect: Option<EventHash>,
) -> Result<CheckedRecord> {
    let store = context.store();
    // The history is opened before the check, so that it holds no event that was not checked.
    let history = store.history(session_id);
    let size_of = |history: &History| history.segments().map(|segment| segment.size).sum();
    let total_bytes = history.as_ref().ok().map(size_of);
    let verification =
        context.reading("verifying", total_bytes, || verify_session(store, session_id, expect))?;
    CheckedRecord::new(verification, history)
}

/// A verification whose only finding is `error`. A failure of the system stays an error.
fn failed_verification(error: Error) -> Result<Verification> {
    match error.kind() {
        ErrorKind::Io => Err(error),
        _ => Ok(Verification { damage: vec![error], ..Verification::default() }),
    }
}

impl SignatureCheck {
    fn read(required: &RequiredSignature) -> Result<Self> {
        Ok(Self {
            key: read_public_key(&required.public_key)?,
            kept: required.checkpoint.as_deref().map(read_checkpoint).transpose()?,
        })
    }
}

impl CheckedRecord {
    /// A failure to open `history` is ignored if there is damage, which explains it.
    fn new(verification: Verification, history: Result<History>) -> Result<Self> {
        let intact_history = verification.damage.is_empty().then_some(history).transpose()?;
        Ok(Self { verification, intact_history })
    }
}

impl From<Verification> for Verified {
    fn from(verification: Verification) -> Self {
        Self {
            ok: verification.damage.is_empty(),
            sessions: verification.sessions,
            content: ContentCounts {
                present: verification.content_present,
                not_kept: verification.content_not_kept,
                erased: verification.content_erased,
                copied: Some(verification.content_copied).filter(|count| *count > 0),
            },
            events_after_expected: verification.after_expected,
            signed: None,
            warnings: verification.warnings,
            damage: verification.damage,
            has_unchecked_checkpoint: false,
        }
    }
}

impl Serialize for VerifiedProof {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("ok", &true)?;
        fields.serialize_entry("key", &self.key.to_string())?;
        fields.serialize_entry("origin", &self.checkpoint.origin)?;
        fields.serialize_entry("events", &self.checkpoint.size)?;
        match &self.claim {
            ProvedClaim::Includes(event) => {
                fields.serialize_entry("event", &event.get().to_value())?;
            }
            ProvedClaim::Extends { earlier_events } => {
                fields.serialize_entry("extends", earlier_events)?;
            }
        }
        fields.end()
    }
}

fn serialize_messages<S: Serializer>(errors: &[Error], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(errors.iter().map(Error::to_string))
}
