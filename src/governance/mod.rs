//! What makes a record fit to rely on: verification, signatures, holds, erasure and retention.

mod attribution;
mod copy_check;
mod erasure;
mod gate;
mod keys;
mod proof;
mod reference_check;
mod removal;
mod retention;
mod signed;
mod verify;

pub(crate) use self::erasure::{
    ErasedText, ErasurePlan, ErasureScope, TextSearch, erase, erase_text, finish_erasure,
    follow_erasure, items_of_event, items_of_session, set_hold, share_hold,
};
pub(crate) use self::gate::require_trusted;
pub(crate) use self::keys::{
    read_checkpoint, read_public_key, require_signing_key, write_private_key,
};
pub(crate) use self::proof::{
    MAX_PROOF_BYTES, ProvedClaim, check_proof, prove_event, prove_growth,
};
pub(crate) use self::removal::{
    RemovalPlan, RemovalScope, SessionsToRemove, finish_removal, plan_removal, remove_sessions,
};
pub(crate) use self::retention::{
    OldSession, RetentionDecision, RetentionOutcome, RetentionRule, archive_old_sessions,
};
pub(crate) use self::signed::{SignedPrefix, check_signed, stored_checkpoint};
pub(crate) use self::verify::{
    DEFAULT_MAX_ARCHIVE_BYTES, Verification, VerifiedSession, open_archive, verify_session,
    verify_store, verify_together,
};
