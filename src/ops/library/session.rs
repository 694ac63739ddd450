//! One session, and all that is asked of it.

use std::io::{BufWriter, Write};
use std::path::Path;

use super::event::Event;
use super::fork::{ForkOptions, Forked};
use super::hash::Hash;
use super::store::SharedStore;
use super::stored_event::{Content, StoredEvent};
use super::transfer::{ArchiveOptions, Archived, ExportOptions, Exported};
use super::trust::{Explanation, Judged, Judgement, RecordedVerdict, Status, Step};
use crate::error::{Error, Result, excerpt};
use crate::event::{SessionId, Verdict};
use crate::ops::append::append_one;
use crate::ops::archive::{ArchiveRequest, archive};
use crate::ops::cat::{CatRequest, cat};
use crate::ops::context::Context;
use crate::ops::events::{self, MAX_PAGE_EVENTS};
use crate::ops::export::{ExportDestination, ExportRequest, export};
use crate::ops::fork::fork;
use crate::ops::judge::{JudgeRequest, judge};
use crate::ops::sessions::require_settings;
use crate::ops::show::{ShowRequest, show};
use crate::ops::status::{Listing, StatusRequest, status};
use crate::ops::verify::{VerifyRequest, VerifyTarget, verify};
use crate::ops::why::{self, WhyRequest};
use crate::session::SessionChoice;

/// One session of a [`Log`](crate::Log).
///
/// It is only a name: each call reads the store as it is then. Every state that it gives applies
/// the policy in the store's settings, and any trust that an ancestor has withdrawn.
#[derive(Clone, Debug)]
pub struct Session {
    store: SharedStore,
    id: SessionId,
}

/// Recording.
impl Session {
    pub(super) fn new(store: SharedStore, id: SessionId) -> Self {
        Self { store, id }
    }

    /// The session's id.
    pub fn id(&self) -> &str {
        self.id.as_str()
    }

    /// Appends an event, and returns its hash once it is durable.
    ///
    /// A `session_ended` also writes the session's reports.
    pub fn append(&self, event: &Event) -> Result<Hash> {
        let line = event.0.to_string();
        self.store.call_logging(|context| append_one(context, &self.id, &line)).map(Hash)
    }

    /// Records a verdict on a step, and returns the verdict's own hash.
    pub fn judge(&self, step: Hash, verdict: Verdict) -> Result<Hash> {
        self.judge_with(step, &Judgement::new(verdict)).map(|judged| judged.hash)
    }

    /// Records a verdict with its judge and reason. Refuses one that the policy would not count.
    ///
    /// ```
    /// use agentlog::{Event, Judgement, Verdict};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let session = agentlog::Log::open(folder.path())?.session("job")?;
    /// let clean = session.append(&Event::new("step_captured").data("name", "clean"))?;
    /// session.judge_with(clean, &Judgement::new(Verdict::Failed).by("checks").reason("no refunds"))?;
    ///
    /// let given = &session.verdicts(clean)?[0];
    /// assert_eq!((given.by.as_deref(), given.reason.as_deref()), (Some("checks"), Some("no refunds")));
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    pub fn judge_with(&self, step: Hash, judgement: &Judgement) -> Result<Judged> {
        let Judgement { verdict, upstream, contained, by, reason, key_file } = judgement.clone();
        let (session, reference) = (self.choice(), step.to_string());
        let request =
            JudgeRequest { session, reference, verdict, upstream, contained, by, reason, key_file };
        let (judged, warnings) = self.store.call(|context| judge(context, &request))?;
        let changed = judged.changed.iter().map(|change| Hash(change.hash)).collect();
        Ok(Judged { hash: Hash(judged.hash), state: judged.state, changed, warnings })
    }

    /// Starts a session that keeps the work up to `boundary`. Refuses a step that is not trusted.
    pub fn fork(&self, boundary: Hash) -> Result<Self> {
        let request = ForkOptions::at(boundary).request(self.choice())?;
        let forked = self.store.call_logging(|context| fork(context, &request))?;
        Ok(Self::new(self.store.clone(), forked.session_id))
    }

    /// Starts a session as `options` say, and reports what it kept and what must be redone.
    ///
    /// ```
    /// use agentlog::{Event, ForkOptions, Log, Verdict};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// let log = Log::open(folder.path())?;
    /// let session = log.session("job")?;
    /// let plan = session.append(&Event::new("plan"))?;
    /// session.append(&Event::new("tool_called").data("tool_name", "Bash"))?;
    /// session.judge(plan, Verdict::Trusted)?;
    ///
    /// let forked = session.fork_with(&ForkOptions::at(plan).name("retry"))?;
    /// assert_eq!(forked.effects[0].name, "Bash");
    /// assert_eq!(log.session(&forked.session_id)?.status()?.steps.len(), 1);
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    pub fn fork_with(&self, options: &ForkOptions) -> Result<Forked> {
        let request = options.request(self.choice())?;
        let (forked, warnings) = self.store.call(|context| fork(context, &request))?;
        Ok(Forked::of(&forked, warnings))
    }
}

/// Trust.
impl Session {
    /// The state of each live step, the root causes, and where to go on from.
    pub fn status(&self) -> Result<Status> {
        let request = StatusRequest {
            session: self.choice(),
            listing: Some(Listing::Live),
            require_trusted: None,
        };
        let (status, warnings) = self.ask_of_trust(|context| status(context, &request))?;
        let steps = status.steps.iter().flat_map(|listed| listed.steps.iter());
        Ok(Status {
            steps: steps.map(|step| Step::of(&step)).collect(),
            root_causes: status.root_causes.iter().map(|step| Hash(step.hash())).collect(),
            resume_from: status.resume_from.map(|step| Hash(step.hash())),
            warnings,
        })
    }

    /// Why a step has its state.
    ///
    /// ```
    /// use agentlog::{Event, State, Verdict};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let session = agentlog::Log::open(folder.path())?.session("job")?;
    /// let load = session.append(&Event::new("load"))?;
    /// let total = session.append(&Event::new("total"))?;
    /// session.judge(load, Verdict::Failed)?;
    ///
    /// let why = session.why(total)?;
    /// assert_eq!((why.step.state, why.path[0].hash), (State::Tainted, load));
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    pub fn why(&self, step: Hash) -> Result<Explanation> {
        let request = WhyRequest { session: self.choice(), subject: step.to_string() };
        match self.ask_of_trust(|context| why::why(context, &request))? {
            (why::Explanation::Step(step), warnings) => Explanation::of(step, warnings),
            _ => Err(Error::refused(format!("{step} is not a step"))),
        }
    }

    /// The step that last wrote a file or a table.
    pub fn producer_of(&self, file: &str) -> Result<Hash> {
        let request = WhyRequest { session: self.choice(), subject: file.to_owned() };
        match self.store.call_logging(|context| why::why(context, &request))? {
            why::Explanation::File(file) => Ok(Hash(file.producer.step.hash())),
            why::Explanation::Step(_) => {
                Err(Error::refused(format!("`{}` names a step, and not a file", excerpt(file))))
            }
            _ => Err(Error::refused(format!("`{}` is not a file", excerpt(file)))),
        }
    }

    /// The verdicts that were given on a step itself, in order, whether or not they count.
    pub fn verdicts(&self, step: Hash) -> Result<Vec<RecordedVerdict>> {
        let request = ShowRequest { session: self.choice(), reference: step.to_string() };
        let shown = self.store.call_logging(|context| show(context, &request))?;
        Ok(shown.recorded_verdicts()?.into_iter().map(RecordedVerdict::of).collect())
    }

    /// Calls an operation that gives states. A caller may not look at its warnings, so this refuses
    /// if the settings, and so any policy, cannot be read.
    fn ask_of_trust<T>(
        &self,
        operation: impl FnOnce(&mut Context<'_>) -> Result<T>,
    ) -> Result<(T, Vec<String>)> {
        self.store.call(|context| require_settings(context).and_then(|()| operation(context)))
    }

    fn choice(&self) -> SessionChoice {
        SessionChoice::Only(self.id.clone())
    }
}

/// Reading.
impl Session {
    /// The events of the history in order, with those that it inherits and those that a fork dropped.
    ///
    /// They are read a page at a time. The iterator ends at the head, or after an error.
    ///
    /// ```
    /// use agentlog::{Event, EventData};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let session = agentlog::Log::open(folder.path())?.session("job")?;
    /// session.append(&Event::new("tool_called").data("tool_name", "Bash").content("input", "ls"))?;
    /// for event in session.events() {
    ///     let event = event?;
    ///     if let EventData::ToolCalled { tool_name, .. } = event.data() {
    ///         assert_eq!(tool_name.as_deref(), Some("Bash"));
    ///         assert_eq!(session.content(event.hash(), "input")?.bytes, b"ls");
    ///     }
    /// }
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    pub fn events(&self) -> impl Iterator<Item = Result<StoredEvent>> + Send + use<> {
        let (session, mut next) = (self.clone(), Some(0));
        let pages = std::iter::from_fn(move || {
            let from = next.take()?;
            let read = |context: &mut Context<'_>| {
                events::read_page(context, &session.id, from, MAX_PAGE_EVENTS)
            };
            Some(match session.store.call_logging(read) {
                Ok(page) => {
                    next = Some(page.next).filter(|next| *next < page.length);
                    page.events.into_iter().map(|event| Ok(StoredEvent(event))).collect()
                }
                Err(error) => vec![Err(error)],
            })
        });
        pages.flatten()
    }

    /// One event of the history.
    pub fn event(&self, hash: Hash) -> Result<StoredEvent> {
        self.read_event(&hash.to_string())
    }

    /// The event that `reference` names, as on the command line: 4 or more digits of a hash, `@SEQ`,
    /// or a name, which stands for its latest live step.
    pub fn find(&self, reference: &str) -> Result<Hash> {
        self.read_event(reference).map(|event| event.hash())
    }

    fn read_event(&self, reference: &str) -> Result<StoredEvent> {
        let read = |context: &mut Context<'_>| events::read_one(context, &self.choice(), reference);
        self.store.call_logging(read).map(StoredEvent)
    }

    /// An item of an event's content, by its name or by the path of a file that the step read or wrote.
    ///
    /// A step's content includes that of its amendments. Refuses, saying why, if the item was erased
    /// with no copy, or not kept.
    pub fn content(&self, event: Hash, name: &str) -> Result<Content> {
        let request = CatRequest {
            session: self.choice(),
            reference: event.to_string(),
            name: Some(name.into()),
        };
        let item = self.store.call_logging(|context| cat(context, &request))?;
        Ok(Content { bytes: item.bytes, masked: item.masked, copy: item.copy })
    }

    /// Checks the history, and gives `each` its stored lines in order, dropped steps included.
    pub fn replay(&self, mut each: impl FnMut(&str)) -> Result<()> {
        self.store.call_logging(|context| {
            events::read_all(context, &self.id, |event| {
                each(event.line());
                Ok(())
            })
        })
    }

    /// Checks every byte of the history and its content, and returns the head's hash.
    pub fn verify(&self) -> Result<Hash> {
        let request =
            VerifyRequest { target: VerifyTarget::Session(self.id.clone()), ..<_>::default() };
        let verified = self.store.call_logging(|context| verify(context, &request))?;
        verified.damage.into_iter().next().map_or(Ok(()), Err)?;
        let head = verified.sessions.first().map(|session| Hash(session.head));
        head.ok_or_else(|| Error::damaged(format!("session {} could not be read", self.id)))
    }
}

/// Taking it elsewhere.
impl Session {
    /// Writes the session, its inherited history and their content to one `tar.gz` file.
    ///
    /// It replaces an earlier archive at `path`, and no other file.
    ///
    /// ```
    /// use agentlog::{ArchiveOptions, Event, Log, RestoreOptions};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let [here, there, file] = ["here", "there", "job.tar.gz"].map(|name| folder.path().join(name));
    /// let session = Log::open(here)?.session("job")?;
    /// session.append(&Event::new("plan"))?;
    /// let archived = session.archive(&file, &ArchiveOptions::new())?;
    ///
    /// let other = Log::open(there)?;
    /// other.restore(&file, &RestoreOptions::new().expect(archived.head))?;
    /// assert_eq!(other.session("job")?.verify()?, archived.head);
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    pub fn archive(&self, path: impl AsRef<Path>, options: &ArchiveOptions) -> Result<Archived> {
        let request = ArchiveRequest {
            session: self.choice(),
            path: Some(path.as_ref().into()),
            without_content: options.without_content,
        };
        let (archived, warnings) = self.store.call(|context| archive(context, &request))?;
        Ok(Archived { head: Hash(archived.head), warnings })
    }

    /// Verifies the session, and writes it to `out` in another tool's format, or as an audit report.
    ///
    /// ```
    /// use agentlog::{Event, ExportFormat, ExportOptions};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let session = agentlog::Log::open(folder.path())?.session("job")?;
    /// session.append(&Event::new("plan"))?;
    /// let mut report = Vec::new();
    /// session.export(&mut report, &ExportOptions::new(ExportFormat::Report))?;
    /// assert!(report.starts_with(b"# Audit report: job"));
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    pub fn export(&self, out: impl Write, options: &ExportOptions) -> Result<Exported> {
        let request = ExportRequest {
            format: options.format.name().parse()?,
            session: self.choice(),
            lineage_of: options.lineage_of.map(|step| step.to_string()),
            with_content: options.content,
            key_file: options.key_file.clone(),
        };
        let destination = ExportDestination::Writer(&mut BufWriter::new(out));
        let (exported, warnings) =
            self.store.call(|context| export(context, &request, destination))?;
        Ok(Exported { head: Hash(exported.head), warnings })
    }
}
