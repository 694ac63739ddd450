//! Asks the repairer for one scope's new source, and holds its answer to that scope.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use super::overlay::unmask;
use super::scope::Scope;
use super::{Answer, Proposal, Target};
use crate::error::Result;
use crate::event::{Digest, Verdict};
use crate::fold::Seq;
use crate::review::ask::{Dialogue, Silence, Task, Turn};
use crate::review::checks::AllFindings;
use crate::review::controller::ReviewLoop;
use crate::review::evidence::Evidence;
use crate::review::journal::{Journal, Ruling};
use crate::review::judging::Exhibit;
use crate::review::ledger::{Attempt, AttemptState};
use crate::review::package::{Captured, Focus, Rejected, RepairTarget, cut, node_ref};
use crate::review::receipt::{RepairReceipt, parse, shown_step};
use crate::review::survey::Survey;
use crate::review::units::{self, Unit};

const MAX_FINDINGS: usize = 4;
const MAX_ATTEMPTS_TOLD: usize = 5;

struct Request<'a> {
    exhibit: Exhibit<'a>,
    target: &'a Target,
    /// Its source is masked, as the repairer sees it.
    scope: Scope<'a>,
    exact: &'a str,
}

enum Reply {
    Source(String),
    Suspect(Seq),
}

fn abandoned<'j>(
    journal: &'j Journal<'_>,
    file: &'j str,
) -> impl DoubleEndedIterator<Item = &'j Attempt> {
    journal.ledger.attempts.iter().filter(move |it| {
        it.fate == AttemptState::Abandoned && it.changes.iter().any(|it| it.path == file)
    })
}

impl Request<'_> {
    fn suspect(&self, journal: &Journal<'_>, node: &str) -> Result<Seq, String> {
        let step = shown_step(&self.exhibit.built, node)?;
        let is_upstream = step != self.target.step
            && self.exhibit.survey.upstream_of(journal.graph(), &[self.target.step])[step as usize];
        match is_upstream && !journal.is_faulty(step) {
            true => Ok(step),
            false => Err(format!("{node} is neither inside the scope nor upstream of it")),
        }
    }

    fn source(&self, journal: &Journal<'_>, replacement: &str) -> Result<Result<String, String>> {
        let masked = match self.scope.replace(replacement)? {
            Ok(masked) => masked,
            Err(problem) => return Ok(Err(format!("replacement_source is refused: {problem}"))),
        };
        let ids = journal.ids_of(Digest::of(masked.as_bytes()))?;
        if abandoned(journal, &self.target.file)
            .flat_map(|it| &it.changes)
            .any(|it| ids.contains(&it.after.id))
        {
            return Ok(Err("that is one of the failed attempts".into()));
        }
        let exact = unmask(&masked, self.exact, journal.drafter.masker());
        Ok(exact.ok_or_else(|| "leave each line that has `[masked:` as it is, and add no line that looks like it holds a secret".into()))
    }
}

impl Dialogue for Request<'_> {
    type Outcome = (Reply, String);

    fn package(&mut self, _: &Journal<'_>, rejected: Option<Rejected>) -> Result<impl Serialize> {
        Ok(self.exhibit.package(rejected))
    }

    fn read(&mut self, journal: &Journal<'_>, answer: &str) -> Result<Turn<Self::Outcome>> {
        let receipt: RepairReceipt = match parse(answer) {
            Ok(receipt) => receipt,
            Err(problem) => return Ok(Turn::Rejected(problem)),
        };
        let reply = match receipt.suspect_node_refs.first() {
            _ if !receipt.replacement_source.trim().is_empty() => {
                self.source(journal, &receipt.replacement_source)?.map(Reply::Source)
            }
            _ if !receipt.requests.is_empty() => {
                return self.exhibit.grant(journal, &receipt.requests);
            }
            Some(node) => self.suspect(journal, node).map(Reply::Suspect),
            None => Err("it has no replacement_source".into()),
        };
        Ok(reply.map_or_else(Turn::Rejected, |reply| Turn::Done((reply, receipt.change_summary))))
    }
}

impl ReviewLoop<'_> {
    pub(super) fn ask_repairer(
        &mut self,
        survey: &Survey<'_>,
        target: &Target,
        sources: &BTreeMap<String, String>,
    ) -> Result<Answer> {
        let (Some(repairer), Some(exact)) = (self.repairer.clone(), sources.get(&target.file))
        else {
            return Ok(Answer::None);
        };
        let is_its = |it: &&Attempt| {
            it.name == target.name && it.given.is_none() && it.fate == AttemptState::Abandoned
        };
        let tried = self.journal.ledger.recent_attempts().filter(is_its).count();
        let key = format!("{}:{}", target.file, target.name);
        if tried >= self.plan.limits.attempts {
            self.given_up.insert(
                key.clone(),
                format!("{} is not repaired after {tried} attempts", target.name),
            );
        }
        if let Some(problem) = self.given_up.get(&key) {
            self.problems.push(problem.clone());
            return Ok(Answer::None);
        }
        let masked = self.journal.drafter.masker().mask(exact).unwrap_or(exact.clone());
        let (python, findings) = (self.python_for(survey, target)?, AllFindings::new());
        let scope = Scope {
            python: &python,
            source: &masked,
            line: target.line,
            is_statement: self.journal.graph().is_glue(target.step),
        };
        let focus = match self.focus_on(survey, target, &scope)? {
            Ok(focus) => focus,
            Err(problem) => {
                self.problems.push(format!("{} cannot be repaired: {problem}", target.name));
                return Ok(Answer::None);
            }
        };
        self.say(format_args!("asking {} to repair {}", repairer.name, target.name));
        let mut request = Request {
            exhibit: Exhibit::new(&self.journal, survey, self.plan, &findings, focus)?,
            target,
            scope,
            exact,
        };
        let by = repairer.name.clone();
        Ok(
            match self.converse(
                &repairer,
                Task::Repair,
                self.options.arm.shows_graph(),
                &mut request,
            )? {
                Ok(((Reply::Source(text), summary), _)) => Answer::Proposed(Proposal {
                    sources: [(target.file.clone(), text)].into(),
                    by,
                    summary,
                    given: None,
                }),
                Ok(((Reply::Suspect(step), reason), receipt)) => {
                    self.journal.rule(vec![Ruling {
                        step,
                        verdict: Verdict::Suspect,
                        by,
                        reason,
                        basis: Some(receipt),
                        evidence: vec![target.step],
                    }])?;
                    Answer::Redirected
                }
                Err(Silence::OverBudget) => {
                    self.is_over_budget = true;
                    Answer::None
                }
                Err(Silence::NoAnswer(problem)) => {
                    self.problems.push(
                        self.given_up
                            .entry(key)
                            .or_insert(format!("{} is not repaired: {problem}", target.name))
                            .clone(),
                    );
                    Answer::None
                }
            },
        )
    }

    /// The target's stage, with what was found wrong there and in the stages that it led to.
    fn focus_on(
        &self,
        survey: &Survey<'_>,
        target: &Target,
        scope: &Scope<'_>,
    ) -> Result<Result<Focus, String>> {
        let (journal, graph, arm) = (&self.journal, self.journal.graph(), self.options.arm);
        let found = match scope.find()? {
            Ok(found) => found,
            Err(problem) => return Ok(Err(problem)),
        };
        let later = survey
            .stages
            .iter()
            .map(|it| it.root)
            .filter(|it| *it > target.cause && journal.is_faulty(*it));
        let later = later.filter(|it| {
            !arm.is_declared() && survey.upstream_of(graph, &[*it])[target.cause as usize]
        });
        let faulty: Vec<_> = [target.cause].into_iter().chain(later).take(MAX_FINDINGS).collect();
        let finding = |step: &Seq| {
            Ok(
                json!({ "step": graph.name(*step), "reason": cut(&journal.reason_for(*step)?, 2000) }),
            )
        };
        let attempt = |it: &Attempt| {
            let [patch, summary, outcome] = [it.patch, it.summary, it.reason]
                .map(|item| journal.text(item).map(|it| cut(&it, 4000)));
            Ok(Captured::of(json!({ "patch": patch?, "summary": summary?, "outcome": outcome? })))
        };
        let repair = RepairTarget {
            node_ref: arm.shows_graph().then(|| node_ref(target.step)),
            name: target.name.clone(),
            file: target.file.clone(),
            kind: if scope.is_statement { "statement" } else { "function" }.into(),
            first_line: found.first_line,
            source: Captured::of(found.source),
            module_outline: Captured::unless_empty(found.outline)
                .filter(|_| arm == crate::review::package::Arm::GraphSelected),
            findings: Captured::of(faulty.iter().map(finding).collect::<Result<Vec<_>>>()?),
            failed_attempts: abandoned(journal, &target.file)
                .rev()
                .take(MAX_ATTEMPTS_TOLD)
                .map(attempt)
                .collect::<Result<_>>()?,
        };
        let units = match arm.is_declared() {
            true => units::as_declared(&Evidence::new(journal, survey), target.pipeline)?
                .into_iter()
                .filter(|it| it.roots.contains(&target.cause))
                .collect(),
            false => survey
                .stage_of(target.step)
                .or_else(|| survey.stage_of(*faulty.last()?))
                .map(Unit::of)
                .into_iter()
                .collect(),
        };
        let (fetched, reached) = ([target.step, target.cause].into(), faulty.into_iter().collect());
        Ok(Ok(Focus {
            arm,
            pipeline: target.pipeline,
            units,
            fetched,
            reached,
            repair: Some(repair),
            ..Focus::default()
        }))
    }
}
