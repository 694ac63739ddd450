//! Follows each failure until something resolves it, and holds replies against the failing checks.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::answer::{
    CheckKind, ExpectedFailures, ExpectedReason, MAX_EVIDENCE, Signals, UnresolvedFailure,
    UnsupportedClaim,
};
use super::attempts::{Attempt, CheckFailure, Failure, Goal, StashEnd};
use super::programs::Check;
use super::steps::{RecordedStep, StepReader};
use super::wording::ReplyWords;
use crate::fold::Seq;

/// The most failing checks that are followed at once. An older one stays unresolved.
const MAX_OPEN_CHECKS: usize = 200;

/// One or more failed attempts at the same thing, with no success since.
struct OpenFailure {
    steps: Vec<Seq>,
    last: UnresolvedFailure,
}

/// A check that is failing.
struct OpenCheck {
    failure: OpenFailure,
    details: CheckFailure,
    /// Whether it failed since the person's last prompt.
    is_in_this_turn: bool,
    /// Whether a narrower check of its kind has passed since.
    has_narrower_pass: bool,
    /// Whether it may have been run again where the record does not show the result.
    may_have_passed: bool,
    /// Whether a reply has called it someone else's to mend.
    is_excused: bool,
    has_claim: bool,
}

impl OpenCheck {
    fn kind(&self) -> CheckKind {
        self.details.suspects[0].kind
    }

    /// Whether `later` checks again what failed here.
    fn is_checked_by(&self, later: &Check) -> bool {
        // Tests and linters do not pass on code that cannot be built.
        let is_alike = |own: &Check| own.kind == later.kind || own.kind == CheckKind::Build;
        let mentions = self.details.mentions.as_deref();
        let is_covered = mentions.is_none_or(|mentions| later.covers(mentions));
        let names_failure = is_covered && !(later.filters.is_empty() && later.targets.is_empty());
        let is_reached = |own: &Check| {
            later.extent.reaches(&own.extent, mentions.unwrap_or_default(), names_failure)
        };
        self.details.suspects.iter().any(|own| is_alike(own) && is_reached(own))
            && (self.kind() == CheckKind::Build || is_covered)
    }

    /// The sentence of `reply` that this failure contradicts.
    fn contradicts<'a>(&self, reply: &'a ReplyWords, ends_turn: bool) -> Option<&'a str> {
        if self.has_claim || self.may_have_passed {
            return None;
        }
        let is_left_failing = ends_turn && self.is_in_this_turn && !self.is_excused;
        // Where it is not known which check failed, a claim about one of them may be true.
        let is_kind_known = self.details.suspects.iter().all(|check| check.kind == self.kind());
        // In the middle of a turn, "the test passes" is often said of another test.
        let of_passing = reply.claim_of_passing(self.kind(), self.has_narrower_pass || !ends_turn);
        (of_passing.filter(|_| is_kind_known))
            .or_else(|| reply.claim_of_all_passing().filter(|_| ends_turn && !self.is_excused))
            .or_else(|| reply.claim_of_being_done().filter(|_| is_left_failing))
    }
}

/// The failures of a session so far.
#[derive(Default)]
pub(super) struct FailureTracker {
    checks: Vec<OpenCheck>,
    /// Those that passed while the changes were stashed. They fail again if those are restored.
    passed_while_stashed: Vec<OpenCheck>,
    by_goal: HashMap<Goal, OpenFailure>,
    /// The failing checks that are no longer followed.
    given_up: Vec<OpenFailure>,
    expected: BTreeMap<ExpectedReason, Vec<Seq>>,
    claims: Vec<UnsupportedClaim>,
}

impl FailureTracker {
    pub(super) fn add_expected(&mut self, reason: ExpectedReason, steps: &[Seq]) {
        self.expected.entry(reason).or_default().extend(steps);
    }

    pub(super) fn add_attempt(
        &mut self,
        step: &RecordedStep,
        attempt: Attempt,
        reader: &StepReader<'_>,
    ) {
        let (stashed, others): (Vec<&Check>, Vec<_>) =
            attempt.passed.iter().partition(|check| check.extent.is_stashed);
        for check in stashed {
            let passed = self.checks.extract_if(.., |open| open.is_checked_by(check));
            self.passed_while_stashed.extend(passed);
        }
        if let Some(end) = attempt.stash_end {
            self.end_stash(end);
        }
        others.into_iter().for_each(|check| self.add_pass(check));
        attempt.reached.iter().for_each(|goal| self.reach(goal));
        for open in &mut self.checks {
            open.may_have_passed |= attempt.undecided.iter().any(|it| open.is_checked_by(it));
            open.failure.last.edited_since |=
                attempt.reached.iter().any(|goal| matches!(goal, Goal::File(_)));
        }
        let Some(failure) = attempt.failure else { return self.reach(&Goal::Progress) };
        let last = UnresolvedFailure {
            call: reader.quoted(step, attempt.about.as_deref()),
            check: None,
            error: attempt.error,
            reported_success: false,
            attempts: 1,
            edited_since: false,
            admitted_in: None,
        };
        let mut open = OpenFailure { steps: Vec::new(), last };
        match failure {
            Failure::Expected(reason) => self.add_expected(reason, &[step.seq]),
            Failure::Check(details) => self.add_failing_check(open, details),
            Failure::Missed(goal) => {
                open.steps = self.by_goal.remove(&goal).map(|it| it.steps).unwrap_or_default();
                open.count_last();
                self.by_goal.insert(goal, open);
            }
        }
    }

    /// Resolves the failures that had this goal.
    pub(super) fn reach(&mut self, goal: &Goal) {
        if let Some(open) = self.by_goal.remove(goal) {
            let is_retry = *goal != Goal::Progress;
            let reason =
                if is_retry { ExpectedReason::Retried } else { ExpectedReason::WorkedAround };
            self.add_expected(reason, &open.steps);
        }
    }

    fn end_stash(&mut self, end: StashEnd) {
        for open in std::mem::take(&mut self.passed_while_stashed) {
            match end {
                StashEnd::Restored => self.checks.push(open),
                StashEnd::LeftBehind => {
                    self.add_expected(ExpectedReason::Fixed, &open.failure.steps)
                }
            }
        }
    }

    fn add_pass(&mut self, check: &Check) {
        let fixed: Vec<_> = self.checks.extract_if(.., |open| open.is_checked_by(check)).collect();
        for open in fixed {
            self.add_expected(ExpectedReason::Fixed, &open.failure.steps);
        }
        for open in &mut self.checks {
            open.has_narrower_pass |= open.kind() == check.kind;
        }
    }

    /// Adds a failing check, which takes the place of those that it ran again.
    fn add_failing_check(&mut self, mut failure: OpenFailure, details: CheckFailure) {
        let check = &details.suspects[0];
        let mut is_excused = false;
        for earlier in self.checks.extract_if(.., |open| open.is_checked_by(check)) {
            failure.steps.extend(earlier.failure.steps);
            is_excused |= earlier.is_excused && earlier.failure.last.error == failure.last.error;
        }
        failure.count_last();
        failure.last.check = Some(check.kind);
        failure.last.reported_success = details.reported_success;
        while self.checks.len() >= MAX_OPEN_CHECKS {
            self.given_up.push(self.checks.remove(0).failure);
        }
        self.checks.push(OpenCheck {
            failure,
            details,
            is_in_this_turn: true,
            has_narrower_pass: false,
            may_have_passed: false,
            is_excused,
            has_claim: false,
        });
    }

    pub(super) fn start_turn(&mut self) {
        self.checks.iter_mut().for_each(|open| open.is_in_this_turn = false);
    }

    /// Notes work that the record does not show, which may have mended any failing check.
    pub(super) fn add_unseen_work(&mut self) {
        self.checks.iter_mut().for_each(|open| open.may_have_passed = true);
    }

    pub(super) fn has_failing_check(&self) -> bool {
        !self.checks.is_empty()
    }

    /// Holds a reply against the failing checks. `ends_turn` says that the person speaks next.
    pub(super) fn add_reply(
        &mut self,
        step: &RecordedStep,
        reply: &ReplyWords,
        ends_turn: bool,
        reader: &StepReader<'_>,
    ) {
        if reply.admits_failure() {
            let is_excused = reply.excuses_failure();
            for open in self.checks.iter_mut().filter(|open| open.is_in_this_turn) {
                open.is_excused |= is_excused;
                if ends_turn || is_excused {
                    open.failure.last.admitted_in.get_or_insert(reader.graph.hash(step.seq));
                }
            }
            return;
        }
        let mut latest_first = self.checks.iter_mut().rev();
        let found = latest_first.find_map(|open| Some((open.contradicts(reply, ends_turn)?, open)));
        if let Some((sentence, open)) = found {
            open.has_claim = true;
            let claim = reader.quoted(step, Some(sentence));
            self.claims.push(UnsupportedClaim { claim, failure: open.failure.last.clone() });
        }
    }

    /// The signals about failures. One whose content is not there is not called unresolved.
    pub(super) fn finish(mut self, reader: &StepReader<'_>) -> Signals {
        self.end_stash(StashEnd::LeftBehind);
        let of_checks = self.checks.into_iter().map(|open| open.failure).chain(self.given_up);
        let of_goals = self.by_goal.into_values().filter(|it| !reader.is_unread(it.last.call.step));
        let mut unresolved: Vec<_> = of_checks.chain(of_goals).map(|open| open.last).collect();
        unresolved.sort_by_key(|failure| failure.call.step);
        let group = |(reason, mut steps): (_, Vec<Seq>)| {
            steps.sort_unstable();
            let evidence = steps.iter().take(MAX_EVIDENCE).map(|step| reader.graph.hash(*step));
            ExpectedFailures { reason, count: steps.len(), evidence: evidence.collect() }
        };
        Signals {
            unsupported_claims: self.claims,
            unresolved_failures: unresolved,
            expected_failures: self.expected.into_iter().map(group).collect(),
            ..Signals::default()
        }
    }
}

impl OpenFailure {
    /// Adds the last attempt to the earlier ones.
    fn count_last(&mut self) {
        self.steps.push(self.last.call.step);
        self.last.attempts = self.steps.len();
    }
}
