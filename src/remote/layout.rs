//! A remote as a whole: opening it, the mark of its format, and the names of its objects.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::folder::Folder;
use super::objects::{Objects, unusable_address};
use crate::error::{Error, Result, excerpt};
use crate::event::SessionId;

/// The object that marks a remote as one, and holds its format.
const FORMAT_MARK: &str = "agentlog-remote";
const FORMAT: &str = "1";
/// The file that marks a folder as a store.
const STORE_MARK: &str = "format";
const MAX_MARK_BYTES: usize = 64;

/// The folder of each log's pieces, numbered by the byte that each starts at.
pub(super) const SESSIONS: &str = "sessions";
/// The folder of each session's checkpoints, numbered by how many events each signs.
pub(super) const CHECKPOINTS: &str = "checkpoints";
/// The folder of empty marks, numbered by a log's size in bytes. Each says that the log of that
/// size is the whole session, although its last piece was sent as a prefix.
pub(super) const WHOLE: &str = "whole";
/// The number in an object's name is padded to this width, so that names sort as numbers do.
const NUMBER_DIGITS: usize = 20;

/// For each session, the numbers of its objects in one folder, in order.
pub(super) type NumbersBySession = BTreeMap<SessionId, Vec<u64>>;

/// A bucket or a folder that sessions are pushed to and pulled from.
pub(crate) struct Remote {
    pub(super) objects: Box<dyn Objects>,
    /// Where it is, as the user wrote it.
    pub(super) address: String,
}

impl Remote {
    /// A remote in `objects`, which messages call `address`.
    pub(crate) fn new(objects: Box<dyn Objects>, address: &str) -> Self {
        Self { objects, address: address.to_owned() }
    }

    /// Opens a folder that exists, or `s3://BUCKET/PREFIX`.
    pub(crate) fn open(address: &str) -> Result<Self> {
        Self::connect(address, false)
    }

    /// Like [`Remote::open`], but creates a folder that does not exist.
    pub(crate) fn open_or_create(address: &str) -> Result<Self> {
        Self::connect(address, true)
    }

    fn connect(address: &str, may_create: bool) -> Result<Self> {
        let objects: Box<dyn Objects> = match address.split_once("://").unwrap_or(("file", address))
        {
            ("file", path) => Box::new(Folder::open(path.as_ref(), may_create)?),
            #[cfg(feature = "remote")]
            ("s3", _) => Box::new(super::bucket::Bucket::open(address)?),
            #[cfg(not(feature = "remote"))]
            ("s3", _) => {
                return Err(Error::refused("this agentlog was built without the `remote` feature"));
            }
            _ => return Err(unusable_address(address, "its scheme is not known")),
        };
        Ok(Self::new(objects, address))
    }

    /// Whether anything was ever pushed to it. Refuses another format, and a store's own folder.
    pub(super) fn is_initialised(&self) -> Result<bool> {
        let address = &self.address;
        if let Some(mark) = self.objects.get(FORMAT_MARK, MAX_MARK_BYTES)? {
            return match String::from_utf8_lossy(&mark).trim() {
                FORMAT => Ok(true),
                other => Err(Error::refused(format!(
                    "{address} has format `{}`, and this version reads format {FORMAT}",
                    excerpt(other)
                ))
                .hint("upgrade agentlog")),
            };
        }
        if self.objects.get(STORE_MARK, MAX_MARK_BYTES)?.is_some() {
            return Err(Error::refused(format!("{address} is a store, and not a remote")).hint(
                "push from one store to a folder of its own, and pull from there into the other",
            ));
        }
        Ok(false)
    }

    /// Initialises the remote if need be, and checks that it refuses to overwrite an object.
    ///
    /// Without such conditional writes, a push could replace another machine's events.
    pub(super) fn prepare_for_push(&self) -> Result<()> {
        let create_mark = || self.objects.create(FORMAT_MARK, FORMAT.into());
        if !self.is_initialised()? {
            create_mark()?;
        }
        let has_overwritten = create_mark()?;
        if has_overwritten {
            let message = format!("{} overwrites an object that it was asked not to", self.address);
            return Err(Error::refused(message).hint("use storage that honours `If-None-Match: *`"));
        }
        Ok(())
    }

    /// Lists the objects in `folder` whose names are of the form that [`numbered_name`] makes.
    pub(super) fn list_numbered(&self, folder: &str) -> Result<NumbersBySession> {
        let mut by_session = NumbersBySession::new();
        for name in self.objects.list(folder)? {
            if let Some((session, number)) = name.split_once('/')
                && number.len() == NUMBER_DIGITS
                && let (Ok(session), Ok(number)) = (session.parse(), number.parse())
            {
                by_session.entry(session).or_default().push(number);
            }
        }
        for numbers in by_session.values_mut() {
            numbers.sort_unstable();
        }
        Ok(by_session)
    }

    /// The error for an object that is missing or invalid.
    pub(super) fn damaged_object(&self, name: &str, problem: impl Display) -> Error {
        Error::damaged(format!("{}/{name}: {problem}", self.address.trim_end_matches('/')))
            .hint("nothing of it was taken; remove that object if it is there, and run `agentlog push --mend` on a machine that has the session")
    }

    /// The refusal of a session that has different events here and on the remote.
    pub(super) fn diverged(&self, session: &SessionId) -> Error {
        let address = &self.address;
        let quoted = shlex::try_quote(address).unwrap_or_default();
        Error::refused(format!(
            "{session} has different events here and in {address}, so neither side was changed"
        ))
        .hint(format!(
            "`agentlog pull {quoted} -s {session} --move-mine NAME` moves this machine's events to a session NAME, and takes the remote's; then push NAME"
        ))
    }
}

/// The name of one of a session's objects in `folder`.
pub(super) fn numbered_name(folder: &str, session: &SessionId, number: u64) -> String {
    format!("{folder}/{session}/{number:0NUMBER_DIGITS$}")
}
