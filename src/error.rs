//! The one error type: what failed, and what to do about it.

use std::fmt;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::sync::Arc;

/// A result whose error is an [`Error`].
pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Errors, grouped by what the caller should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request or its input is wrong: correct it.
    Refused,
    /// Stored bytes failed a check: salvage or restore them.
    Damaged,
    /// The command line is wrong.
    Usage,
    /// The system failed: nothing acknowledged is lost, and a retry may work.
    Io,
    /// Whoever was reading the output has gone: stop quietly.
    OutputClosed,
}

/// Why a verdict or a fork was refused, for a front end that says so in words of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// Another session has the name.
    NameTaken,
    /// The session is archived, or is only the start of one in another store.
    ReadOnlySession,
    /// The step is not trusted, or is no longer live.
    NotABoundary,
    /// The policy does not let this judge raise trust.
    JudgeNotAdmitted,
    /// The policy does not let a judge trust its own work.
    SelfTrust,
}

/// What failed, and often what to do about it.
///
/// The message is complete in itself. Where the system or a parser reported the failure, its own
/// error is also kept as the [source](std::error::Error::source).
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

/// The parts of an [`Error`], boxed so that a `Result` stays small.
#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    /// Whether the request named a session, an event or an item that does not exist.
    is_not_found: bool,
    obstacle: Option<Obstacle>,
}

// An error is never changed once it is returned, so a panic cannot leave it half-made. The compiler
// cannot see that through the boxed source.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

impl Error {
    fn new(kind: ErrorKind, message: String) -> Self {
        let (hint, source, obstacle) = (None, None, None);
        Self(Box::new(Details { kind, message, hint, source, is_not_found: false, obstacle }))
    }

    /// A refusal of a request that names something which does not exist.
    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        let mut error = Self::refused(message);
        error.0.is_not_found = true;
        error
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message.into())
    }

    /// A refusal because of `obstacle`.
    pub(crate) fn refused_by(obstacle: Obstacle, message: impl Into<String>) -> Self {
        let mut error = Self::refused(message);
        error.0.obstacle = Some(obstacle);
        error
    }

    pub(crate) fn damaged(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Damaged, message.into())
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message.into())
    }

    /// A path that the user gave, at which there is no file.
    pub(crate) fn no_such_file(path: &Path) -> Self {
        let hint = match path.is_relative() {
            true => "check the path, which starts from the current folder",
            false => "check the path",
        };
        Self::refused(format!("there is no file {}", path.display())).hint(hint)
    }

    /// A failure to `action` (a verb) the file at `path`.
    pub(crate) fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        let error =
            Self::new(ErrorKind::Io, format!("cannot {action} {}: {cause}", path.display()));
        let error = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                error.hint("free some space and try again; nothing acknowledged is lost")
            }
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                error.hint("check the permissions; reading commands work on a read-only store")
            }
            _ => error,
        };
        error.caused_by(cause)
    }

    /// A failure to write to standard output, or to a writer that the caller gave.
    pub(crate) fn output(cause: io::Error) -> Self {
        let is_closed = cause.kind() == io::ErrorKind::BrokenPipe;
        let kind = if is_closed { ErrorKind::OutputClosed } else { ErrorKind::Io };
        Self::new(kind, format!("cannot write the output: {cause}")).caused_by(cause)
    }

    /// A failure to turn one of the program's own values into JSON.
    pub(crate) fn encoding(cause: serde_json::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot make JSON: {cause}")).caused_by(cause)
    }

    /// Keeps the error that led to this one. It does not change the message.
    #[must_use]
    pub(crate) fn caused_by(
        mut self,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// Adds a way forward, in words for a user.
    #[must_use]
    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Says where the error arose, as in `line 7: ...`.
    #[must_use]
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.0.is_not_found
    }

    pub(crate) fn obstacle(&self) -> Option<Obstacle> {
        self.0.obstacle
    }

    /// What the caller should do next.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// A way forward, in words for a user.
    pub fn advice(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

// There is no `From<io::Error>` on purpose: each failure has to say what was being done, to what.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// Serialises errors as a list of their messages.
pub(crate) fn serialize_messages<S: serde::Serializer>(
    errors: &[Error],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(errors.iter().map(Error::to_string))
}

/// The start of `text`, short enough to quote in a message.
pub(crate) fn excerpt(text: &str) -> String {
    const LIMIT: usize = 80;
    match text.char_indices().nth(LIMIT) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

/// The candidate that `typed` is most likely a slip for, if any is close.
pub(crate) fn nearest<'a>(
    typed: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let typed = excerpt(typed).to_lowercase();
    let allowed = (typed.len() / 3).max(2);
    let distance = |candidate: &str| match excerpt(candidate).to_lowercase() {
        longer if longer.starts_with(&typed) => 1,
        other => strsim::osa_distance(&typed, &other),
    };
    let scored = candidates.into_iter().map(|candidate| (distance(candidate), candidate));
    scored.filter(|(distance, _)| *distance <= allowed).min().map(|(_, candidate)| candidate)
}
