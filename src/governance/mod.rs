//! What makes a record fit to rely on: verification, signatures, holds, erasure and retention.

mod attestation;
mod erasure;
mod gate;
mod retention;
mod verify;

pub(crate) use self::attestation::{
    MAX_PROOF_BYTES, Proved, Signed, carried_by, check_proof, check_signed, prove_event,
    prove_growth,
};
pub(crate) use self::erasure::{
    Plan, Selection, erase, finish_erasure, follow_erasure, items_of_event, items_of_session,
    set_hold, share_hold,
};
pub(crate) use self::gate::require_trusted;
pub(crate) use self::retention::{Fate, Retention, archive_old};
pub(crate) use self::verify::{Verification, open_archive, verify_session, verify_store};
