//! Reads the profile of a session's live steps.

use crate::error::Result;
use crate::fold::Profile;
use crate::session::OpenSession;

/// The live steps only.
pub(super) fn profile(view: &OpenSession) -> Result<Profile> {
    let mut profile = Profile::default();
    view.history.scan(|event| {
        profile.step(event);
        Ok(())
    })?;
    profile.keep_only(|step| view.graph.is_live(step));
    Ok(profile)
}
