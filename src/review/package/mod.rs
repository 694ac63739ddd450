//! What an agent is sent: a [`PackageSpec`] says what to show, and [`build_package`] reads it from the log.

mod artifacts;
mod build;
mod format;
mod graph;
mod present;
mod spec;

pub(super) use self::build::{BuiltPackage, build_package};
pub(super) use self::format::{
    AuthorPackage, InspectionResult, JobRequest, Package, Rejection, RepairBrief, Untrusted,
    node_ref, step_of_ref,
};
pub(super) use self::present::{Preview, cut, preview};
pub(crate) use self::present::{RowSlice, ShownTable, SliceRequest, slice_rows, summary};
pub(super) use self::spec::{Attachments, NodesShown, PackageSpec, UnitInspection, WholeSource};
