//! Reads an SQLite database that another program may be writing, and that may be damaged.
//!
//! A connection that is merely read-only still creates the `-wal` and `-shm` files of a database in
//! WAL mode, and writes to the second. So how it is opened depends on which of them exist.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::error::{Error, Result};
use crate::import::input::stamp::Stamp;

/// How long a writer may keep the database from being read.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// Whether a file that starts with these bytes is a database.
pub(in crate::import::formats) fn is_database(start: &[u8]) -> bool {
    start.starts_with(b"SQLite format 3\0")
}

/// The path of the write-ahead log, which holds the latest changes to the database at `path`.
pub(in crate::import::formats) fn wal_path(path: &Path) -> PathBuf {
    side_file(path, "-wal")
}

fn side_file(path: &Path, suffix: &str) -> PathBuf {
    // SQLite follows a link to the database, and keeps its other files at the far end.
    let target = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
    let mut name = target.unwrap_or_else(|| path.to_owned()).into_os_string();
    name.push(suffix);
    name.into()
}

/// Calls `read` in one transaction on the database at `path`, and again if that changed under it.
pub(in crate::import::formats) fn read_database<T>(
    path: &Path,
    read: impl Fn(&Connection) -> rusqlite::Result<T>,
) -> Result<T> {
    // To close a file releases all the locks that any thread of the process has on it.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let cannot_read = |cause: &dyn std::fmt::Display| {
        Error::refused(format!("cannot read the database: {cause}"))
    };
    let start = Instant::now();
    while start.elapsed() < MAX_WAIT {
        let file = File::open(path).map_err(|cause| cannot_read(&cause))?;
        if lock_for_reading(&file) {
            let before = Files::of(path);
            let is_shared = before.wal.is_some() && before.has_index;
            let _lock = is_shared.then_some(file);
            let outcome = connect(path, &before).and_then(|connection| read(&connection));
            let is_busy = outcome.as_ref().is_err_and(|error| {
                use ErrorCode::{DatabaseBusy, FileLockingProtocolFailed, ReadOnly};
                matches!(
                    error.sqlite_error_code(),
                    Some(DatabaseBusy | FileLockingProtocolFailed | ReadOnly)
                )
            });
            if !is_busy && ((is_shared && outcome.is_ok()) || Files::of(path) == before) {
                return outcome.map_err(|cause| cannot_read(&cause));
            }
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Err(cannot_read(&"another program is keeping it busy").hint("import it again later"))
}

/// Keeps a writer that closes from deleting the log, which SQLite would then create again. False if
/// a writer has the database to itself.
#[cfg(unix)]
fn lock_for_reading(file: &File) -> bool {
    use rustix::fs::{FlockOperation, fcntl_lock};
    use rustix::io::Errno;
    let outcome = fcntl_lock(file, FlockOperation::NonBlockingLockShared);
    !matches!(outcome, Err(Errno::AGAIN | Errno::ACCESS))
}

#[cfg(not(unix))]
fn lock_for_reading(_: &File) -> bool {
    true
}

/// The state of a database's files.
#[derive(PartialEq)]
struct Files {
    database: Option<Stamp>,
    wal: Option<Stamp>,
    /// Whether there is a `-shm` file, through which the programs that use the log take turns.
    has_index: bool,
}

impl Files {
    fn of(path: &Path) -> Self {
        Self {
            database: Stamp::of(path),
            wal: Stamp::of(&wal_path(path)),
            has_index: side_file(path, "-shm").is_file(),
        }
    }
}

/// Opens the database in the way that suits its `files`, and begins a transaction.
fn connect(path: &Path, files: &Files) -> rusqlite::Result<Connection> {
    let is_private_log = files.wal.is_some() && !files.has_index;
    let options = match files.wal {
        None => "immutable=1",
        Some(_) if files.has_index => "readonly_shm=1",
        Some(_) if cfg!(windows) => "vfs=win32-none",
        Some(_) => "vfs=unix-none",
    };
    let bytes = path.as_os_str().as_encoded_bytes().iter();
    let escaped: String = bytes.map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(format!("file:{escaped}?{options}"), flags)?;
    connection.busy_timeout(MAX_WAIT)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    let size = [&files.database, &files.wal].into_iter().flatten().map(|stamp| stamp.size).sum();
    limit_work(&mut connection, size)?;
    if is_private_log {
        // In this mode, SQLite keeps the index of the log in memory.
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    }
    connection.execute_batch("PRAGMA cell_size_check = ON; PRAGMA temp_store = MEMORY; BEGIN")?;
    connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
    Ok(connection)
}

/// Stops the queries once they have done far more than a database of `size` bytes can need. Damaged
/// pages can lead to the same rows again and again.
fn limit_work(connection: &mut Connection, size: u64) -> rusqlite::Result<()> {
    const INSTRUCTIONS_PER_CHECK: i32 = 1000;
    let mut checks_left = 1000 + size / 100;
    let is_spent = move || {
        checks_left = checks_left.saturating_sub(1);
        checks_left == 0
    };
    connection.progress_handler(INSTRUCTIONS_PER_CHECK, Some(is_spent))
}

/// The names of the columns of `table`. Empty unless it is a plain table, with no computed column.
pub(in crate::import::formats) fn columns_of(
    connection: &Connection,
    table: &str,
) -> rusqlite::Result<Vec<String>> {
    let plain = "SELECT 1 FROM sqlite_schema WHERE name = ?1 AND type = 'table' AND rootpage > 0";
    if !connection.prepare(plain)?.exists([table])? {
        return Ok(Vec::new());
    }
    let (mut names, mut has_computed) = (Vec::new(), false);
    connection.pragma(None, "table_xinfo", table, |column| {
        has_computed |= column.get::<_, i64>("hidden")? != 0;
        names.push(column.get("name").unwrap_or_default());
        Ok(())
    })?;
    Ok(if has_computed { Vec::new() } else { names })
}
