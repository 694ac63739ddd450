//! Paths from which a text was erased, so that the record has only copies with a marker in its place.

use std::collections::{BTreeMap, BTreeSet};

use super::record::{FileRecord, Mention, MentionKind, StepId};
use crate::error::Result;
use crate::event::Effects;
use crate::event::own::ContentCopied;
use crate::fold::NotedPath;
use crate::text::paths::{last_part, relative_to};

/// A folder that one session knew by a copy of its path, and after the erasure by its name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RenamedFolder {
    session: usize,
    copy: String,
    name: String,
}

impl FileRecord<'_> {
    /// Gives an erased folder its name again, in each session that went on to use that name.
    pub(super) fn join_erased_folders(&mut self) {
        for RenamedFolder { session, copy, name } in self.renamed_folders() {
            let mut moved = Vec::new();
            for (path, mentions) in &mut self.mentions {
                if let Some(rest) = relative_to(&copy, path) {
                    let own = mentions.extract_if(.., |it| it.step.session == session);
                    moved.extend(own.map(|mention| (format!("{name}/{rest}"), mention)));
                }
            }
            for (path, mention) in moved {
                self.mentions.entry(path).or_default().push(mention);
            }
            self.mentions.retain(|_, mentions| !mentions.is_empty());
            self.mentions.values_mut().for_each(|all| all.sort_by_key(|mention| mention.step));
        }
    }

    /// The folders that a file shows to be one: a session named it by the copy first, and later by
    /// just one path that fits the copy.
    fn renamed_folders(&self) -> BTreeSet<RenamedFolder> {
        let mut by_file_name = BTreeMap::<_, Vec<_>>::new();
        for (path, mentions) in &self.mentions {
            by_file_name.entry(last_part(path)).or_default().push((path, mentions));
        }
        let first_in = |mentions: &[Mention], session| {
            mentions.iter().map(|it| it.step).filter(|step| step.session == session).min()
        };
        let mut found = BTreeSet::new();
        for (copy, mentions) in &self.mentions {
            let Some((_, after_marker)) = copy.rsplit_once(ContentCopied::MARKER) else { continue };
            let Some(rest) = after_marker.find('/').map(|at| &after_marker[at..]) else { continue };
            let Some(size) = mentions.iter().find_map(|it| self.path_size(*it)) else { continue };
            let mut fitting = by_file_name[last_part(copy)].clone();
            fitting.retain(|(path, _)| ContentCopied::could_be_path(copy, size, path));
            for session in mentions.iter().map(|it| it.step.session).collect::<BTreeSet<_>>() {
                let first = first_in(mentions, session);
                let mut later = fitting.iter().filter(|(_, all)| first_in(all, session) > first);
                if let (Some((path, _)), None) = (later.next(), later.next())
                    && let Some((copy, name)) = copy.strip_suffix(rest).zip(path.strip_suffix(rest))
                {
                    found.insert(RenamedFolder { session, copy: copy.into(), name: name.into() });
                }
            }
        }
        found
    }

    /// How many bytes the path of `mention` had before any erasure, if the log tells.
    fn path_size(&self, mention: Mention) -> Option<u64> {
        let MentionKind::Note(index) = mention.kind else { return None };
        match &self.step(mention.step).files[index].path {
            NotedPath::InContent(item) => Some(item.size),
            NotedPath::InLog(_) => None,
        }
    }

    /// The command just before `listing`, if that lists the project anew after a path was erased.
    ///
    /// A hook then has nothing to compare the files with, so it records no change as the command's.
    pub(super) fn command_before_new_listing(&mut self, listing: StepId) -> Result<Option<StepId>> {
        let earlier = &self.sessions[listing.session].fold.steps[..listing.index];
        let follows_command =
            earlier.last().is_some_and(|step| Effects::of_tool(&step.name).runs_commands());
        if !follows_command || !self.step(listing).lists_project {
            return Ok(None);
        }
        for note in earlier.iter().flat_map(|step| &step.files) {
            if let NotedPath::InContent(item) = &note.path
                && self.content.is_copy(item)?
            {
                return Ok(Some(StepId { index: listing.index - 1, ..listing }));
            }
        }
        Ok(None)
    }

    /// The steps that wrote a file whose path within its project may be `name`, with a part erased.
    pub(super) fn writers_of_erased_name(&self, name: &str) -> Vec<StepId> {
        let could_be_it = |path: &str| {
            let slash = path.rmatch_indices('/').nth(name.matches('/').count());
            let ending = slash.map_or(path, |(at, _)| &path[at + 1..]);
            ending != name && ContentCopied::could_stand_for(ending, name)
        };
        let mentions = self.mentions.iter().filter(|(path, _)| could_be_it(path));
        mentions
            .flat_map(|(_, all)| all)
            .filter(|it| self.is_write(**it))
            .map(|it| it.step)
            .collect()
    }
}
