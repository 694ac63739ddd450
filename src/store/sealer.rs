//! Turns the drafts of one commit into lines: resolves their references and names their content.

use foldhash::{HashMap, HashSet};

use super::content::ContentBatch;
use super::references::{KnownEvents, ReferenceLookup};
use super::root::Store;
use crate::error::{Error, Result, excerpt, nearest};
use crate::event::{Chain, ContentId, Draft, EventHash, Link, ResolvedLinks, SessionId};

/// Seals the drafts of one commit, in order.
pub(super) struct Sealer<'a> {
    store: &'a Store,
    session: &'a SessionId,
    marks: &'a mut HashMap<String, EventHash>,
    /// `None` for a new session; the inner value is filled in when first needed.
    references: Option<&'a mut Option<ReferenceLookup>>,
    /// The events of this commit so far.
    pub(super) sealed: KnownEvents,
    /// Whether to add each event to `sealed`, which pays only where something may refer to it.
    pub(super) remember: bool,
    /// Every item that the history refers to, read when first needed.
    content_in_history: Option<HashSet<ContentId>>,
}

impl<'a> Sealer<'a> {
    pub(super) fn new(
        store: &'a Store,
        session: &'a SessionId,
        marks: &'a mut HashMap<String, EventHash>,
        references: Option<&'a mut Option<ReferenceLookup>>,
    ) -> Self {
        let remember = references.as_ref().is_some_and(|known| known.is_some());
        Self {
            store,
            session,
            marks,
            references,
            sealed: KnownEvents::default(),
            remember,
            content_in_history: None,
        }
    }

    /// Appends the line for `draft` to `out`, and adds its content to `batch`.
    pub(super) fn seal(
        &mut self,
        draft: &Draft,
        batch: &mut ContentBatch<'_>,
        chain: &mut Chain,
        out: &mut Vec<u8>,
    ) -> Result<EventHash> {
        let mut resolved = self.resolve(draft)?;
        let links = draft.links.as_deref();
        let content = links.map_or(&[][..], |links| &links.content);
        let marks = links.map_or(&[][..], |links| &links.marks);
        for payload in content {
            resolved.content.push(match payload.id {
                Some(id) => id,
                None => batch.identify(payload.digest, |id| self.history_has(id))?,
            });
        }
        let hash = draft.seal(self.session, &resolved, chain, out)?;
        for payload in content.iter().filter(|payload| payload.id.is_none()) {
            batch.add(payload)?;
        }
        self.marks.extend(marks.iter().map(|mark| (mark.clone(), hash)));
        if self.remember {
            self.sealed.insert(
                hash,
                chain.next_seq - 1,
                draft.kind.is_step(),
                resolved.parts.into_iter(),
            );
        }
        Ok(hash)
    }

    /// The look-up for the events before this commit; `None` for a new session.
    fn history_lookup(&mut self) -> Result<Option<&mut ReferenceLookup>> {
        let Some(slot) = &mut self.references else {
            return Ok(None);
        };
        if slot.is_none() {
            **slot = Some(ReferenceLookup::new(self.store.history_under_lock(self.session)?));
        }
        Ok(slot.as_mut())
    }

    /// Whether the history refers to the item `id`. After a restore, equal bytes can have two ids,
    /// and a session keeps to the one that it already uses.
    fn history_has(&mut self, id: ContentId) -> Result<bool> {
        if self.content_in_history.is_none() {
            self.content_in_history =
                self.history_lookup()?.map(|known| known.content_ids()).transpose()?;
        }
        Ok(self.content_in_history.as_ref().is_some_and(|ids| ids.contains(&id)))
    }

    /// Finds the step that each reference of `draft` names. It leaves `content` empty.
    pub(super) fn resolve(&mut self, draft: &Draft) -> Result<ResolvedLinks> {
        let mut resolved = ResolvedLinks::default();
        let Some(links) = &draft.links else {
            return Ok(resolved);
        };
        for link in links.deps.iter().flatten() {
            resolved.deps.push(self.resolve_step("deps", link)?);
        }
        let mut listed = HashSet::default();
        for link in links.parts.iter().flatten() {
            let part = self.resolve_step("parts", link)?;
            if !listed.insert(part) || self.is_enclosed(&part)? {
                return Err(Error::refused(format!("{} is already part of a step", part.short()))
                    .hint("a step is part of one step only; to say that it was used, put it in `deps`"));
            }
            resolved.parts.push(part);
        }
        for entry in &links.in_data {
            let is_plain_text = match &entry.link {
                Link::Mark(mark) => !entry.required && !self.marks.contains_key(mark),
                Link::Hash(_) => false,
            };
            resolved.in_data.push(if is_plain_text {
                None
            } else {
                Some(self.resolve_step(entry.field, &entry.link)?)
            });
        }
        Ok(resolved)
    }

    /// Whether another step already has `part` among its `parts`.
    fn is_enclosed(&mut self, part: &EventHash) -> Result<bool> {
        if self.sealed.is_enclosed(part) || self.sealed.is_step(part).is_some() {
            return Ok(self.sealed.is_enclosed(part));
        }
        self.history_lookup()?.map_or(Ok(false), |known| known.is_enclosed(part))
    }

    /// The hash that `link` stands for. Refuses unless it is an earlier step.
    fn resolve_step(&mut self, field: &str, link: &Link) -> Result<EventHash> {
        let hash = match link {
            Link::Hash(hash) => *hash,
            Link::Mark(mark) => {
                *self.marks.get(mark).ok_or_else(|| self.unknown_mark(field, mark))?
            }
        };
        let is_step = match self.sealed.is_step(&hash) {
            None => self.history_lookup()?.map_or(Ok(None), |known| known.is_step(&hash))?,
            found => found,
        };
        match is_step {
            Some(true) => Ok(hash),
            Some(false) => Err(Error::refused(format!(
                "`{field}` names {}, which is bookkeeping, not a step",
                hash.short()
            ))
            .hint("`agentlog status --steps` lists the steps")),
            None => {
                let near = self.history_lookup()?.map_or(Ok(None), |known| known.nearest(hash))?;
                let error = Error::refused(format!(
                    "`{field}` names {hash}, an unknown event in session {}",
                    self.session
                ));
                Err(error.hint(near.map_or_else(
                    || "a reference must name an earlier step of the same history".to_owned(),
                    |near| format!("did you mean {near}?"),
                )))
            }
        }
    }

    fn unknown_mark(&self, field: &str, mark: &str) -> Error {
        let error = Error::refused(format!(
            "`{field}` names @{}, but no earlier line has that mark",
            excerpt(mark)
        ));
        error.hint(match nearest(mark, self.marks.keys().map(String::as_str)) {
            Some(near) => format!("did you mean @{near}?"),
            None => "a mark lasts for one input; across commands, use the hash".to_owned(),
        })
    }
}
