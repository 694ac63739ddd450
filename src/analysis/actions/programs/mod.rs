//! What each program does, going by its name and its arguments.
//!
//! Each file knows one family. A program that none knows is `unknown`, and so is a use of a known
//! program that its file does not list.

mod containers;
mod files;
mod git;
mod github;
mod invocation;
mod launchers;
mod network;
mod packages;

pub(super) use self::files::add_patch;
use self::invocation::Outcome;
pub(super) use self::invocation::{Invocation, Nested, NestedCode};
pub(super) use self::network::add_request;
use super::findings::Findings;
use crate::shell::is_among;

/// Programs that read no file's content, write none and start no other program.
const HARMLESS: &str = ": [ [[ arch basename break cal clear continue date df dirname dirs \
    disown du exit expr false free getconf getopts groups hash help history hostname id jobs locale \
    ls lsof man mapfile nproc pgrep printenv ps read readarray readlink realpath return seq set \
    shift shopt sleep stat sw_vers test top tput tr tree true tty type ulimit umask unalias uname \
    uptime uuidgen wait whereis which whoami yes";

/// A function that classes a command, or returns `None` if its program is of another family.
type Family = fn(&Invocation<'_>, &mut Findings<'_>) -> Option<Outcome>;

const FAMILIES: [Family; 7] = [
    launchers::class,
    files::class,
    git::class,
    github::class,
    packages::class,
    network::class,
    containers::class,
];

/// Adds to `found` what one simple command does itself, and returns what else it runs.
pub(super) fn class_command(command: &Invocation<'_>, found: &mut Findings<'_>) -> Outcome {
    // A program of the project may share its name with a well-known one.
    if command.is_given_by_local_path() {
        command.is_unknown(found, "");
    }
    let only_describes_itself =
        matches!(command.arguments(), [only] if is_among("--help --version", only));
    if is_among(HARMLESS, command.name()) || only_describes_itself {
        return Outcome::default();
    }
    FAMILIES.iter().find_map(|class| class(command, found)).unwrap_or_else(|| {
        command.is_unknown(found, "");
        Outcome::default()
    })
}
