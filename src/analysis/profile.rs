//! Reads the profile of a session's live steps.

use crate::error::Result;
use crate::fold::Profile;
use crate::session::{OpenSession, fold_history};

/// Reads the whole history of `session`, and keeps the profiles of its live steps.
pub(super) fn live_profile(session: &OpenSession) -> Result<Profile> {
    let (mut profile, _) = fold_history::<Profile>(&session.history)?;
    profile.keep_only(|step| session.graph.is_live(step));
    Ok(profile)
}
