//! Finds what a question of lineage is about.

use std::path::Path;

use super::blame::{FileWrites, SearchedSessions};
use super::context::Context;
use super::selection::SessionFilter;
use crate::analysis::{Lineage, lineage, lineage_of_file};
use crate::error::{Error, Result, excerpt};
use crate::event::HashPrefix;
use crate::fold::Seq;
use crate::session::{OpenSession, SessionChoice, no_such_event, not_in_this_session};
use crate::store::Store;
use crate::text::clean;

/// What a question of lineage is about.
pub(crate) enum Subject {
    Step(Seq),
    File(Lineage),
}

impl Subject {
    /// A step of the chosen session comes first, then a file, then a step of another session.
    pub(super) fn find(
        context: &mut Context<'_>,
        choice: &SessionChoice,
        text: &str,
    ) -> Result<(OpenSession, Self)> {
        let session = context.open(choice)?;
        if let Some(subject) = Self::in_session(context.store(), &session, text)? {
            return Ok((session, subject));
        }
        let (session, seq) = context.resolve(choice, text)?;
        Self::at(&session, seq).map(|subject| (session, subject))
    }

    /// Like [`Subject::find`], and looks for a file in the whole store. `None` if `text` names nothing.
    ///
    /// A session that was named has the first say on a file. The current one has it unless a session
    /// outside its tree of forks wrote the file later. For a file on disk here, a path in another
    /// folder counts only if `blame` would count it, or its session was named.
    pub(super) fn find_in_store(
        context: &mut Context<'_>,
        choice: &SessionChoice,
        text: &str,
    ) -> Result<Option<(OpenSession, Self)>> {
        let store = context.store();
        let has_session = choice.named().is_some() || store.current()?.is_some();
        let session = has_session.then(|| context.open(choice)).transpose()?;
        let found = session.as_ref().map(|session| session.find(text)).transpose()?.flatten();
        if let Some(seq) = found {
            return session.map(|it| Self::at(&it, seq).map(|step| (it, step))).transpose();
        }
        let (is_here, is_only) =
            (Path::new(text).is_file(), matches!(choice, SessionChoice::Only(_)));
        let by_name =
            |it: &OpenSession| lineage(&it.history, &it.graph, &mut store.content(), text);
        let mut own = match session.as_ref().map(by_name).transpose() {
            // Several paths may end in the name. Which of them is the file here is decided below.
            Err(_) if is_here => None,
            own => own?.flatten(),
        };
        if own.is_none() && !is_only && could_name_event(text) {
            match context.resolve(choice, text) {
                Ok((session, seq)) => return Self::at(&session, seq).map(|it| Some((session, it))),
                Err(error) if error.is_not_found() || !has_session => {}
                Err(error) => return Err(error),
            }
        }
        let is_settled =
            |own: &Option<Lineage>| is_only || (own.is_some() && choice.named().is_some());
        if !is_here && is_settled(&own) {
            return Ok(session.zip(own.map(Self::File)));
        }
        let writes = search(context, choice).and_then(|searched| {
            searched.failures.iter().for_each(|error| context.observer.warn_of(error));
            searched.writes_of(text)
        });
        let writes = if own.is_some() { writes.unwrap_or_default() } else { writes? };
        if let Some(session) = session.as_ref().filter(|_| is_here) {
            let of_file = lineage_of_file(session, &mut store.content(), text, &writes.file)?;
            match (&of_file, &own) {
                (None, Some(other)) if choice.named().is_some() => {
                    context.observer.warn(&format_args!(
                        "{} is not shown to be the file {} that is here",
                        clean(&other.name),
                        excerpt(text)
                    ))
                }
                _ => own = of_file,
            }
        }
        let is_settled = is_settled(&own);
        let own = session.zip(own.map(Self::File));
        if is_settled {
            return Ok(own);
        }
        match Self::written_elsewhere(context, own.as_ref(), text, &writes) {
            Ok(Some(found)) => Ok(Some(found)),
            Err(error) if own.is_none() => Err(error),
            _ => Ok(own),
        }
    }

    /// The file `text`, in the session that last wrote it, unless the answer `own` is as good.
    fn written_elsewhere(
        context: &mut Context<'_>,
        own: Option<&(OpenSession, Self)>,
        text: &str,
        writes: &FileWrites,
    ) -> Result<Option<(OpenSession, Self)>> {
        let store = context.store();
        let Some(last) = &writes.last else { return Ok(None) };
        let session = OpenSession::open(store, &last.session)?;
        if let Some((current, Self::File(file))) = own {
            let root = |it: &OpenSession| it.history.segments().next().map(|it| it.session.clone());
            let time = current.event(file.producer)?.get().timestamp().millis();
            if root(current) == root(&session) || time >= last.time {
                return Ok(None);
            }
        }
        let named = |name| lineage(&session.history, &session.graph, &mut store.content(), name);
        // Under the name that was typed, the file on disk is compared too.
        let as_typed = match Path::new(text).is_file() {
            true => {
                lineage_of_file(&session, &mut store.content(), text, &writes.file).ok().flatten()
            }
            false => named(text).ok().flatten().filter(|file| last.path.ends_with(&file.name)),
        };
        let Some(file) = as_typed.map_or_else(|| named(&last.path), |file| Ok(Some(file)))? else {
            return Ok(None);
        };
        context.observer.note(&format_args!(
            "{} was last written in session {}, so that session is used",
            excerpt(text),
            session.id()
        ));
        Ok(Some((session, Self::File(file))))
    }

    /// The error for a `text` that names nothing in the store.
    pub(super) fn not_found(
        context: &mut Context<'_>,
        choice: &SessionChoice,
        text: &str,
    ) -> Error {
        let could_be_commit =
            (7..=40).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        match context.open(choice) {
            Ok(session) if could_be_commit => no_such_event(&session, text).hint(format!(
                "no repository here has such a commit either; `agentlog search {text}` finds the steps that name it"
            )),
            Ok(_) if Path::new(text).is_file() => no_writer_of_file(context, choice, text),
            Ok(session) if could_name_event(text) || !could_name_file(text) => {
                no_such_event(&session, text)
            }
            Ok(session) if matches!(choice, SessionChoice::Only(_)) => {
                no_writer(&format!("session {}", session.id()), text)
            }
            Ok(_) => no_writer("any session", text),
            Err(error) => error,
        }
    }

    /// The step of `session` that `text` names, or that produced the file which it names.
    pub(super) fn step_in(store: &Store, session: &OpenSession, text: &str) -> Result<Seq> {
        match Self::in_session(store, session, text)? {
            Some(Self::Step(step) | Self::File(Lineage { producer: step, .. })) => Ok(step),
            None => Err(not_in_this_session(session, text)),
        }
    }

    /// Like [`Subject::known_to`], but `None` only if `text` could name an event of another session.
    fn in_session(store: &Store, session: &OpenSession, text: &str) -> Result<Option<Self>> {
        match Self::known_to(store, session, text)? {
            None if could_name_event(text) => Ok(None),
            None if could_name_file(text) => {
                Err(no_writer(&format!("session {}", session.id()), text).hint(
                    "`agentlog why FILE` looks in every session; then choose that session with -s",
                ))
            }
            None => Err(no_such_event(session, text)),
            found => Ok(found),
        }
    }

    /// What `text` names in `session`. A step comes before a file.
    fn known_to(store: &Store, session: &OpenSession, text: &str) -> Result<Option<Self>> {
        if let Some(seq) = session.find(text)? {
            return Self::at(session, seq).map(Some);
        }
        Ok(lineage(&session.history, &session.graph, &mut store.content(), text)?.map(Self::File))
    }

    /// A verdict or an amendment stands for its step.
    fn at(session: &OpenSession, seq: Seq) -> Result<Self> {
        let graph = &session.graph;
        let about = graph.verdict_at(seq).map(|(subject, _)| subject).or(graph.amended_at(seq));
        about.or(graph.is_step(seq).then_some(seq)).map(Self::Step).ok_or_else(|| {
            Error::refused(format!("{} is not a step, so it has no state", graph.hash(seq).short()))
                .hint("`agentlog show` prints any event")
        })
    }
}

fn could_name_event(text: &str) -> bool {
    HashPrefix::parse(text).is_some() || text.contains('@')
}

fn could_name_file(text: &str) -> bool {
    text.contains(['/', '\\', '.'])
}

/// The sessions in which to look for a file: the whole store, unless `choice` allows only one.
fn search<'a>(context: &mut Context<'a>, choice: &SessionChoice) -> Result<SearchedSessions<'a>> {
    SearchedSessions::open(context, &SessionFilter::allowed_by(choice))
}

/// The error for a file on disk that no step wrote. Its hint names another file of that name.
fn no_writer_of_file(context: &mut Context<'_>, choice: &SessionChoice, file: &str) -> Error {
    let error = match choice {
        SessionChoice::Only(session) => no_writer(&format!("session {session}"), file),
        _ => no_writer("any session", file),
    };
    let writes = search(context, choice).and_then(|searched| searched.writes_of(file));
    match writes.ok().and_then(|writes| writes.same_name).map(|path| clean(&path).to_string()) {
        Some(path) => error.hint(format!(
            "a step wrote {path}, which is not shown to be this file; give that path to ask about it"
        )),
        None => error,
    }
}

/// The error for a file that no step of `sessions` wrote.
fn no_writer(sessions: &str, file: &str) -> Error {
    Error::refused(format!("no step of {sessions} is known to have written {}", excerpt(file)))
        .hint("`agentlog graph` shows what each step wrote; what an agent's shell command wrote is seen only by hooks that scan or keep content, and without content give the whole path as the agent saw it")
}
