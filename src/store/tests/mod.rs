//! The store on a real folder, with damage and faults put in by hand.

mod content;
mod faults;
mod log;
mod references;
