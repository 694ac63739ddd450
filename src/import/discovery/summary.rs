//! What a search found, whether or not any of it was new.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::search::{FoundFile, SearchScope};
use super::seen::{SeenFiles, Standing};
use crate::event::SessionId;
use crate::import::report::{DiscoverySummary, FoundAgent};

impl DiscoverySummary {
    /// `None` if the user named the paths.
    pub(super) fn of(
        scope: &SearchScope,
        files: &[FoundFile],
        seen: &SeenFiles,
        removed: &HashSet<SessionId>,
    ) -> Option<Self> {
        if matches!(scope, SearchScope::Paths(_)) {
            return None;
        }
        let project = scope.project().map(|project| project.display().to_string());
        let mut summary = Self { project, ..Self::default() };
        let (mut agents, mut counted) = (BTreeMap::new(), HashSet::default());
        for file in files {
            let sessions = seen.get(&file.path).into_iter().flat_map(|seen| &seen.sessions);
            for session in sessions.filter(|session| session.subagent.is_none()) {
                if !counted.insert((session.id, session.revision)) {
                    continue;
                }
                match &session.standing {
                    Standing::Imported(ids) if ids.iter().any(|id| removed.contains(id)) => {
                        summary.removed += 1;
                    }
                    Standing::OfOtherProject => summary.in_other_projects += 1,
                    Standing::OfUnknownProject => summary.in_unknown_projects += 1,
                    Standing::Removed => summary.removed += 1,
                    standing => {
                        let agent = agents.entry(&session.format).or_insert_with(|| FoundAgent {
                            format: session.format.clone(),
                            sessions: 0,
                            failed: 0,
                            locations: BTreeSet::new(),
                        });
                        agent.sessions += 1;
                        agent.failed += u64::from(matches!(standing, Standing::Failed));
                        agent.locations.insert(file.location.display().to_string());
                    }
                }
            }
        }
        summary.agents = agents.into_values().collect();
        Some(summary)
    }
}
