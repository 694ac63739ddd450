//! LEGACY: the former names of methods. This file goes once nothing uses them.

use std::io::{self, Read, Write};

use super::graph::Graph;
use super::playback::Playback;
use super::rules::VerdictSource;
use super::seq::Seq;
use super::traits::{Fold, ResumableFold};
use super::trust::Trust;
use super::withdrawal::Withdrawals;
use crate::error::Result;
use crate::event::{Event, Verdict};

impl Graph {
    pub(crate) const SNAPSHOT_VERSION: &str = <Self as ResumableFold>::SNAPSHOT_VERSION;

    pub(crate) fn step(&mut self, event: Event<'_>) -> Result<()> {
        Fold::step(self, event)
    }

    pub(crate) fn write_snapshot(&self, out: &mut impl Write) -> io::Result<()> {
        ResumableFold::write_snapshot(self, out)
    }

    pub(crate) fn read_snapshot(input: &mut impl Read, size: u64) -> Option<Self> {
        ResumableFold::read_snapshot(input, size)
    }

    pub(crate) fn entries(&self, level: Vec<Seq>) -> Vec<Seq> {
        self.entry_points(level)
    }

    pub(crate) fn is_glue(&self, step: Seq) -> bool {
        self.is_statement(step)
    }

    pub(crate) fn judgement_at(&self, seq: Seq) -> Option<(Seq, Verdict)> {
        self.verdict_at(seq)
    }
}

impl Playback {
    pub(crate) fn step(&mut self, event: Event<'_>) -> Result<()> {
        Fold::step(self, event)
    }
}

impl Withdrawals<'_> {
    pub(crate) fn step(&mut self, event: Event<'_>) {
        self.take_in(event);
    }
}

#[cfg(test)]
impl super::metrics::MetricsFold {
    pub(crate) fn step(&mut self, event: Event<'_>) -> Result<()> {
        Fold::step(self, event)
    }
}

impl Trust {
    pub(crate) fn ground(&self, graph: &Graph, step: Seq) -> Option<(VerdictSource, Option<Seq>)> {
        Some((self.verdict_source(step)?, self.deciding_verdict(graph, step)))
    }
}

impl VerdictSource {
    #[allow(non_upper_case_globals)]
    pub(crate) const Glue: Self = Self::Statement;
}
