//! What the unit tests share: a scratch store, seeded cases, and generated files.

pub(crate) mod disk;
mod events;
pub(crate) mod fuzz;
mod generated;
mod layers;
mod memory;
pub(crate) mod objects;
mod random;
mod scratch;
mod simulation;
mod volume;

pub(crate) use self::events::{drafts, id, step, steps, verdict};
pub(crate) use self::generated::check_generated;
pub(crate) use self::random::{SeededRng, env_number, seeded};
pub(crate) use self::scratch::Scratch;
