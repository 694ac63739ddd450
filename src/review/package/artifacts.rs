//! Shows the values, files and outputs of a package, each once.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::format::{ShownArtifact, Untrusted, node_ref};
use super::present::{Preview, preview, summary};
use super::spec::NodesShown;
use crate::error::Result;
use crate::event::ContentId;
use crate::review::evidence::{Artifact, ArtifactRole, Evidence};
use crate::value::Datum;

/// The `limit` under which everything is shown whole.
pub(super) const UNLIMITED: usize = usize::MAX;
/// The most artifacts in one list, unless everything is shown.
const MAX_LISTED: usize = 50;
/// A value of up to this many bytes is shown again, since a reference takes as much room.
const MAX_REPEATED_BYTES: u64 = 80;

/// Turns artifacts into their form in one package, and remembers what each reference stands for.
pub(super) struct ArtifactPresenter<'a> {
    evidence: &'a Evidence<'a>,
    detail: NodesShown,
    /// The whole value behind each reference.
    pub(super) by_ref: BTreeMap<String, Datum>,
    fullest_showing: HashMap<ContentId, Showing>,
}

/// Where an item is shown in the package, and under what limit.
struct Showing {
    artifact_ref: String,
    limit: usize,
}

impl<'a> ArtifactPresenter<'a> {
    pub(super) fn new(evidence: &'a Evidence<'a>, detail: NodesShown) -> Self {
        Self { evidence, detail, by_ref: BTreeMap::new(), fullest_showing: HashMap::default() }
    }

    /// Shows `data` whole if it takes at most `limit` characters, and otherwise its start.
    pub(super) fn show_data(
        &mut self,
        artifact_ref: String,
        data: Datum,
        limit: usize,
    ) -> ShownArtifact {
        let Preview { value, is_whole } = preview(&data, limit);
        let shown = ShownArtifact {
            artifact_ref: artifact_ref.clone(),
            rows: data.len().filter(|_| !is_whole),
            content: Some(Untrusted::new(value)),
            partial: !is_whole,
            columns: if is_whole { None } else { summary(&data).map(Untrusted::new) },
            same_as: None,
        };
        self.by_ref.insert(artifact_ref, data);
        shown
    }

    /// Shows the first of `artifacts`, each within `limit`.
    pub(super) fn show_all(
        &mut self,
        artifacts: &[Artifact],
        limit: usize,
    ) -> Result<Vec<ShownArtifact>> {
        let count = if limit == UNLIMITED { artifacts.len() } else { MAX_LISTED };
        artifacts.iter().take(count).map(|artifact| self.show(artifact, limit)).collect()
    }

    /// Shows an artifact, or refers to where as much of the same content is shown already.
    fn show(&mut self, artifact: &Artifact, limit: usize) -> Result<ShownArtifact> {
        let artifact_ref = self.reference_to(artifact);
        let data = self.evidence.datum(artifact)?;
        let Some(item) = artifact.item.filter(|item| item.size > MAX_REPEATED_BYTES) else {
            return Ok(self.show_data(artifact_ref, data, limit));
        };
        if let Some(earlier) =
            self.fullest_showing.get(&item.id).filter(|earlier| earlier.limit >= limit)
        {
            let same_as = Some(earlier.artifact_ref.clone()).filter(|other| *other != artifact_ref);
            self.by_ref.insert(artifact_ref.clone(), data);
            return Ok(ShownArtifact { artifact_ref, same_as, ..ShownArtifact::default() });
        }
        self.fullest_showing.insert(item.id, Showing { artifact_ref: artifact_ref.clone(), limit });
        Ok(self.show_data(artifact_ref, data, limit))
    }

    /// Such as `n7/wrote:out.csv`; or with no nodes in the package, `wrote:out.csv`.
    fn reference_to(&self, artifact: &Artifact) -> String {
        let name = match artifact.role {
            ArtifactRole::FileRead => format!("read:{}", artifact.name),
            ArtifactRole::FileWritten => format!("wrote:{}", artifact.name),
            ArtifactRole::Value | ArtifactRole::Other => artifact.name.clone(),
        };
        if self.detail.shows_nodes() { format!("{}/{name}", node_ref(artifact.step)) } else { name }
    }
}
