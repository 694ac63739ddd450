//! Appends drafts to a session, and starts forks. Any number of processes may do so at once.

use foldhash::{HashMap, HashSet};

use super::content::Batch;
use super::log::Log;
use super::references::{References, Seen};
use super::{Content, History, Residence, Segment, Store};
use crate::error::{Error, ErrorKind, Result, excerpt, nearest};
use crate::event::{Chain, ContentId, Draft, EventHash, Link, Resolved, SessionId};

/// How many events a writer remembers before it starts again from the log and its index.
const MAX_REMEMBERED: usize = 2 << 20;

pub(crate) struct Writer<'a> {
    store: &'a Store,
    session: SessionId,
    marks: HashMap<String, EventHash>,
    /// If set, the head that the next commit must follow.
    expected: Option<Option<EventHash>>,
    references: Option<References>,
    content: Content,
    lines: Vec<u8>,
    failure: Option<Error>,
}

/// The outcome of one commit.
#[derive(Debug, Default)]
pub(crate) struct Appended {
    /// The events that are now durable: one for each of the first drafts.
    pub(crate) hashes: Vec<EventHash>,
    /// Why the draft after those was refused.
    pub(crate) refusal: Option<Error>,
    pub(crate) created: bool,
    /// Bytes of an interrupted write that were first set aside.
    pub(crate) torn_bytes: u64,
}

impl Appended {
    /// For a caller whose drafts should all be acceptable.
    pub(crate) fn all(self) -> Result<Vec<EventHash>> {
        self.refusal.map_or(Ok(self.hashes), Err)
    }
}

impl Store {
    /// A writer for `session`, which its first commit creates if need be.
    pub(crate) fn writer(&self, session: &SessionId) -> Writer<'_> {
        Writer {
            store: self,
            session: session.clone(),
            marks: HashMap::default(),
            expected: None,
            references: None,
            content: self.content(),
            lines: Vec::new(),
            failure: None,
        }
    }

    /// Starts `child` at the head of `parent`, with the event that `decide` drafts for that history.
    ///
    /// The parent stays locked meanwhile, so no verdict can slip in after the decision.
    pub(crate) fn fork<T>(
        &self,
        child: &SessionId,
        parent: &SessionId,
        decide: impl FnOnce(History) -> Result<(Draft, T)>,
    ) -> Result<T> {
        self.require(parent)?;
        let _child_lock = self.lock_new(child)?;
        let _parent_lock = self.lock_session(parent)?;
        if !matches!(self.require(parent)?, Residence::Archived(_)) {
            Log::open(&self.files, &self.session_dir(parent), parent)?.recover()?;
        }
        let history = self.history_under_lock(parent)?;
        let chain = history.own.end;
        let (draft, decision) = decide(history)?;
        self.start_fork(child, chain, &draft)?;
        Ok(decision)
    }

    /// Starts `child` after the valid `prefix` of a damaged log, which is left as it is.
    pub(crate) fn fork_prefix(
        &self,
        child: &SessionId,
        prefix: &History,
        draft: &Draft,
    ) -> Result<()> {
        let _lock = self.lock_new(child)?;
        self.start_fork(child, prefix.own.end, draft)
    }

    fn lock_new(&self, session: &SessionId) -> Result<super::disk::Lock> {
        let lock = self.lock_session(session)?;
        self.require_free(session).map(|()| lock)
    }

    fn start_fork(&self, child: &SessionId, mut chain: Chain, draft: &Draft) -> Result<()> {
        let mut line = Vec::new();
        draft.seal(child, &Resolved::default(), &mut chain, &mut line)?;
        self.create_session(child, chain.head, &Residence::Live, |file| file.write_at(0, &line))
    }
}

impl Writer<'_> {
    /// Refuses to write unless the head is `head`, and from then on unless it is this writer's own.
    pub(crate) fn expect_head(&mut self, head: Option<EventHash>) {
        self.expected = Some(head);
    }

    /// Commits `drafts`, up to the first that is refused.
    ///
    /// After an I/O error nothing of this call is acknowledged, and the writer refuses more work:
    /// a sync that failed once can seem to succeed when tried again.
    pub(crate) fn append(&mut self, drafts: &[Draft]) -> Result<Appended> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if drafts.is_empty() {
            return Ok(Appended::default());
        }
        self.commit(drafts).inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn commit(&mut self, drafts: &[Draft]) -> Result<Appended> {
        let (store, session) = (self.store, self.session.clone());
        if let Some(refusal) = self.refusal_before_creating(&drafts[0])? {
            return Ok(Appended { refusal: Some(refusal), ..Appended::default() });
        }
        let _lock = store.lock_session(&session)?;
        let log = store
            .require_writable(&session)?
            .map(|_| Log::open(&store.files, &store.session_dir(&session), &session));
        let log = log.transpose()?;
        let torn_bytes = log.as_ref().map_or(0, |log| log.leftovers.torn_bytes);
        let mut log = log.map(Log::recover).transpose()?;
        let start = log.as_ref().map(|log| log.end);
        self.check_head(start.unwrap_or_default().chain.head)?;
        self.references.take_if(|known| Some(known.end()) != start || known.len() > MAX_REMEMBERED);

        let (mut appended, chain, seen) = self.seal(drafts, start.map(|start| start.chain))?;
        (appended.torn_bytes, appended.created) = (torn_bytes, log.is_none());
        let lines = &self.lines;
        match &mut log {
            _ if appended.hashes.is_empty() => return Ok(Appended { created: false, ..appended }),
            Some(log) => {
                let (cache, name) = (store.cache(), Segment::cache_name(&session, "log"));
                let stamp = cache.stamp(&name, log.file.stat()?);
                log.commit(chain, |file, at| {
                    file.write_at(at, lines).map(|()| at + lines.len() as u64)
                })?;
                cache.carry_stamp(&name, stamp, &log.file);
                if let Some(known) = &mut self.references {
                    known.absorb(seen, log.end);
                }
            }
            None => store.create_session(&session, chain.head, &Residence::Live, |file| {
                file.write_at(0, lines)
            })?,
        }
        self.expected = self.expected.map(|_| chain.head);
        Ok(appended)
    }

    /// A request that is bound to be refused must not leave an empty store behind.
    fn refusal_before_creating(&mut self, first: &Draft) -> Result<Option<Error>> {
        if self.store.exists()? {
            return Ok(None);
        }
        self.check_head(None)?;
        let mut sealer = Sealer::new(self.store, &self.session, &mut self.marks, None);
        Ok(sealer.resolve(first).and_then(|_| first.check_size(&self.session)).err())
    }

    fn check_head(&self, head: Option<EventHash>) -> Result<()> {
        let name =
            |head: Option<EventHash>| head.map_or("none".to_owned(), |hash| hash.to_string());
        match self.expected {
            Some(expected) if expected != head => Err(Error::refused(format!(
                "the head of {} is {}, not {}: another writer came first",
                self.session,
                name(head),
                name(expected)
            ))
            .hint("read what it wrote with `agentlog replay`, then try again with the new head")),
            _ => Ok(()),
        }
    }

    /// Turns drafts into `self.lines`, and makes their content durable. `start` is `None` for a new
    /// session.
    fn seal(&mut self, drafts: &[Draft], start: Option<Chain>) -> Result<(Appended, Chain, Seen)> {
        let references = start.map(|_| &mut self.references);
        let mut sealer = Sealer::new(self.store, &self.session, &mut self.marks, references);
        // Remembering each event only pays where something may refer to it.
        sealer.remember |= drafts.iter().any(|draft| draft.links.is_some());
        let mut batch = self.content.batch();
        let mut chain = start.unwrap_or_default();
        let mut appended = Appended::default();
        self.lines.clear();
        for draft in drafts {
            match sealer.seal(draft, &mut batch, &mut chain, &mut self.lines) {
                Ok(hash) => appended.hashes.push(hash),
                Err(error) if error.kind() != ErrorKind::Refused => return Err(error),
                Err(refusal) => {
                    appended.refusal = Some(refusal);
                    break;
                }
            }
        }
        batch.commit()?;
        Ok((appended, chain, sealer.seen))
    }
}

/// Resolves and seals the drafts of one commit.
struct Sealer<'a> {
    store: &'a Store,
    session: &'a SessionId,
    marks: &'a mut HashMap<String, EventHash>,
    /// `None` for a new session; the inner value is filled in when first needed.
    references: Option<&'a mut Option<References>>,
    /// The events of this commit so far.
    seen: Seen,
    remember: bool,
    content_in_history: Option<HashSet<ContentId>>,
}

impl<'a> Sealer<'a> {
    fn new(
        store: &'a Store,
        session: &'a SessionId,
        marks: &'a mut HashMap<String, EventHash>,
        references: Option<&'a mut Option<References>>,
    ) -> Self {
        let remember = references.as_ref().is_some_and(|known| known.is_some());
        Self {
            store,
            session,
            marks,
            references,
            seen: Seen::default(),
            remember,
            content_in_history: None,
        }
    }

    fn seal(
        &mut self,
        draft: &Draft,
        batch: &mut Batch<'_>,
        chain: &mut Chain,
        out: &mut Vec<u8>,
    ) -> Result<EventHash> {
        let mut resolved = self.resolve(draft)?;
        let (content, marks) =
            draft.links.as_ref().map_or((&[][..], &[][..]), |links| (&links.content, &links.marks));
        for payload in content {
            resolved.content.push(batch.identify(payload.digest, |id| self.history_has(id))?);
        }
        let hash = draft.seal(self.session, &resolved, chain, out)?;
        content.iter().try_for_each(|payload| batch.add(payload))?;
        self.marks.extend(marks.iter().map(|mark| (mark.clone(), hash)));
        if self.remember {
            self.seen.insert(
                hash,
                chain.next_seq - 1,
                draft.kind.is_step(),
                resolved.parts.into_iter(),
            );
        }
        Ok(hash)
    }

    fn earlier(&mut self) -> Result<Option<&mut References>> {
        let Some(slot) = &mut self.references else {
            return Ok(None);
        };
        if slot.is_none() {
            **slot = Some(References::new(self.store.history_under_lock(self.session)?));
        }
        Ok(slot.as_mut())
    }

    /// After a restore, equal bytes can have two ids; a session keeps to the one it already uses.
    fn history_has(&mut self, id: ContentId) -> Result<bool> {
        if self.content_in_history.is_none() {
            self.content_in_history =
                self.earlier()?.map(|known| known.content_ids()).transpose()?;
        }
        Ok(self.content_in_history.as_ref().is_some_and(|ids| ids.contains(&id)))
    }

    fn resolve(&mut self, draft: &Draft) -> Result<Resolved> {
        let mut resolved = Resolved::default();
        let Some(links) = &draft.links else {
            return Ok(resolved);
        };
        for link in links.deps.iter().flatten() {
            resolved.deps.push(self.step("deps", link)?);
        }
        let mut listed = HashSet::default();
        for link in links.parts.iter().flatten() {
            let part = self.step("parts", link)?;
            if !listed.insert(part) || self.is_enclosed(&part)? {
                return Err(Error::refused(format!("{} is already part of a step", part.short()))
                    .hint("a step is part of one step only; to say that it was used, put it in `deps`"));
            }
            resolved.parts.push(part);
        }
        for entry in &links.in_data {
            let plain_text = matches!(&entry.link, Link::Mark(mark) if !entry.required && !self.marks.contains_key(mark));
            resolved.in_data.push(if plain_text {
                None
            } else {
                Some(self.step(entry.field, &entry.link)?)
            });
        }
        Ok(resolved)
    }

    fn is_enclosed(&mut self, part: &EventHash) -> Result<bool> {
        if self.seen.is_enclosed(part) || self.seen.is_step(part).is_some() {
            return Ok(self.seen.is_enclosed(part));
        }
        self.earlier()?.map_or(Ok(false), |known| known.is_enclosed(part))
    }

    fn step(&mut self, field: &str, link: &Link) -> Result<EventHash> {
        let hash = match link {
            Link::Hash(hash) => *hash,
            Link::Mark(mark) => {
                *self.marks.get(mark).ok_or_else(|| self.unknown_mark(field, mark))?
            }
        };
        let is_step = match self.seen.is_step(&hash) {
            None => self.earlier()?.map_or(Ok(None), |known| known.is_step(&hash))?,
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
                let near = self.earlier()?.map_or(Ok(None), |known| known.nearest(hash))?;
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
