//! Events, steps and content as text for people.

pub(super) mod blame;
pub(super) mod change;
pub(super) mod checkout;
pub(super) mod graph;
pub(super) mod progress;
pub(super) mod reproduction;
pub(super) mod review;
pub(super) mod spread;
pub(super) mod steps;
pub(super) mod tally;
pub(super) mod timeline;
pub(super) mod transfer;
pub(super) mod trusted_run;
