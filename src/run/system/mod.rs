//! What running a child process needs from the operating system.

#[cfg(unix)]
mod unix;
#[cfg(not(unix))]
mod unsupported;

#[cfg(unix)]
pub(super) use self::unix::*;
#[cfg(not(unix))]
pub(super) use self::unsupported::*;
