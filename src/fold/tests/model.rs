//! Random histories, against a slow and literal reading of `docs/trust.md`.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;

use super::{Graph, Seq, State, TestHistory, Trust, fork, step_with};
use crate::event::Verdict;
use crate::fold::playback::{NOT_LIVE, Playback, StateChange};
use crate::fold::{Fold, ResumableFold};
use crate::testing::{seeded, verdict};

#[derive(Clone, Debug)]
enum Action {
    Step {
        agent: bool,
        glue: bool,
        deps: Option<Vec<Index>>,
        parts: Vec<Index>,
        same_as: Option<Index>,
    },
    Judge {
        subject: Index,
        verdict: Verdict,
        upstream: bool,
    },
    Amend(Index),
    Fork {
        boundary: Option<Index>,
        keep_trusted: bool,
    },
}

fn actions() -> impl Strategy<Value = Vec<Action>> {
    use prop::{bool::weighted, collection::vec, option};
    let some = || vec(any::<Index>(), 0..3);
    let parts = prop_oneof![3 => Just(Vec::new()), 1 => some()];
    let step = (
        any::<bool>(),
        weighted(0.1),
        option::weighted(0.7, some()),
        parts,
        option::weighted(0.15, any::<Index>()),
    );
    let given_verdict =
        prop_oneof![3 => Just(Verdict::Trusted), 1 => prop::sample::select(&Verdict::ALL[..])];
    let action = prop_oneof![
        10 => step.prop_map(|(agent, glue, deps, parts, same_as)| Action::Step { agent, glue, deps, parts, same_as }),
        9 => (any::<Index>(), given_verdict, weighted(0.3)).prop_map(|(subject, verdict, upstream)| Action::Judge { subject, verdict, upstream }),
        1 => any::<Index>().prop_map(Action::Amend),
        1 => (option::weighted(0.9, any::<Index>()), any::<bool>()).prop_map(|(boundary, keep_trusted)| Action::Fork { boundary, keep_trusted }),
    ];
    vec(action, 1..45)
}

#[derive(Clone, Default)]
struct Step {
    seq: Seq,
    agent: bool,
    glue: bool,
    live: bool,
    edges: Vec<usize>,
    inside: Option<usize>,
    same_as: Option<usize>,
    amended_at: Seq,
}

#[derive(Clone, Copy)]
struct ModelVerdict {
    at: Seq,
    subject: usize,
    verdict: Verdict,
    upstream: bool,
}

#[derive(Default)]
struct Model {
    steps: Vec<Step>,
    given: Vec<ModelVerdict>,
}

impl Model {
    fn upstream(&self, step: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::from([step]);
        for earlier in (0..=step).rev() {
            if found.contains(&earlier) {
                found.extend(&self.steps[earlier].edges);
            }
        }
        found.remove(&step);
        found
    }

    fn original(&self, step: usize) -> usize {
        self.steps[step].same_as.map_or(step, |earlier| self.original(earlier))
    }

    fn holds(&self, given: &ModelVerdict, step: usize) -> bool {
        given.verdict != Verdict::Trusted || given.at > self.steps[step].amended_at
    }

    fn own(&self, step: usize) -> Option<ModelVerdict> {
        let shared = |given: &ModelVerdict| {
            given.verdict != Verdict::Superseded
                && self.original(given.subject) == self.original(step)
        };
        let mut about =
            self.given.iter().copied().filter(|given| given.subject == step || shared(given));
        about.rfind(|given| self.holds(given, step) && self.holds(given, given.subject))
    }

    fn given_to(&self, step: usize) -> Option<ModelVerdict> {
        let enclosing =
            std::iter::successors(self.steps[step].inside, |outer| self.steps[*outer].inside);
        let around = enclosing.into_iter().find_map(|outer| self.own(outer));
        if self.own(step).is_some() || around.is_some_and(|given| given.verdict.taints()) {
            return self.own(step);
        }
        let covers = |(later, given): &(usize, ModelVerdict)| {
            given.subject == *later
                && given.upstream
                && given.verdict == Verdict::Trusted
                && self.upstream(*later).contains(&step)
        };
        let owned = (0..self.steps.len()).filter_map(|later| Some((later, self.own(later)?)));
        let cover = owned.filter(covers).map(|(_, given)| given).max_by_key(|given| given.at);
        let earlier = self.steps[step].same_as.and_then(|earlier| self.given_to(earlier));
        let offers = [around, cover, earlier.filter(|given| given.verdict == Verdict::Trusted)];
        offers.into_iter().flatten().find(|given| self.holds(given, step))
    }

    fn states(&self) -> Vec<State> {
        let verdict = |step: usize| {
            let glue = self.steps[step].glue.then_some(Verdict::NotPipelineStep);
            self.given_to(step).map(|given| given.verdict).or(glue)
        };
        let verdicts: Vec<_> = (0..self.steps.len()).map(verdict).collect();
        let state = |step: usize| {
            let above: Vec<_> = self.upstream(step).into_iter().map(|up| verdicts[up]).collect();
            match verdicts[step] {
                Some(own) if own != Verdict::Trusted => {
                    State::ALL.into_iter().find(|state| state.name() == own.name()).unwrap()
                }
                _ if above.iter().flatten().any(|verdict| verdict.taints()) => State::Tainted,
                None => State::Unreviewed,
                _ if above.contains(&None) => State::Provisional,
                _ => State::Trusted,
            }
        };
        (0..self.steps.len()).map(state).collect()
    }

    fn live(&self) -> impl DoubleEndedIterator<Item = usize> + '_ {
        (0..self.steps.len()).filter(|step| self.steps[*step].live)
    }

    /// Applies `action` to the model and to the history.
    fn apply(&mut self, action: &Action, history: &mut TestHistory) {
        let count = self.steps.len();
        let pick = |index: &Index| (count > 0).then(|| index.index(count));
        let name = |step: &usize| format!("@{step}");
        match action {
            Action::Step { agent, glue, deps, parts, same_as } => {
                let parts: BTreeSet<_> = parts
                    .iter()
                    .filter_map(pick)
                    .filter(|part| self.steps[*part].inside.is_none())
                    .collect();
                let deps: Option<Vec<_>> =
                    deps.as_ref().map(|deps| deps.iter().filter_map(pick).collect());
                let same_as = same_as.as_ref().and_then(pick);
                let data = json!({ "agent_id": agent.then_some("a"), "glue": glue, "same_as": same_as.as_ref().map(name) });
                let mut line = step_with(&count.to_string(), data);
                line["parts"] = parts.iter().map(name).collect();
                line["deps"] =
                    json!(deps.as_ref().map(|deps| deps.iter().map(name).collect::<Vec<_>>()));
                let previous = self.live().rfind(|step| self.steps[*step].agent == *agent);
                let edges = deps
                    .unwrap_or(previous.into_iter().collect())
                    .into_iter()
                    .chain(parts.clone())
                    .collect();
                parts.into_iter().for_each(|part| self.steps[part].inside = Some(count));
                let (seq, agent, glue) = (history.add(&line), *agent, *glue);
                self.steps.push(Step {
                    seq,
                    agent,
                    glue,
                    live: true,
                    edges,
                    same_as,
                    ..Step::default()
                });
            }
            Action::Judge { subject, verdict: given_verdict, upstream } => {
                let Some(subject) = pick(subject) else { return };
                let at = history.add(&verdict(name(&subject), *given_verdict, *upstream));
                self.given.push(ModelVerdict {
                    at,
                    subject,
                    verdict: *given_verdict,
                    upstream: *upstream,
                });
            }
            Action::Amend(subject) => {
                let Some(subject) = pick(subject) else { return };
                let line = json!({ "event": "step_amended", "data": { "subject": name(&subject), "success": false } });
                self.steps[subject].amended_at = history.add(&line);
            }
            Action::Fork { boundary, keep_trusted } => {
                let (boundary, states) = (boundary.as_ref().and_then(pick), self.states());
                let later = |step: &usize| Some(*step) > boundary;
                let trusted = self
                    .live()
                    .filter(later)
                    .filter(|step| *keep_trusted && states[*step] == State::Trusted);
                let kept: BTreeSet<_> = trusted
                    .flat_map(|step| self.upstream(step).into_iter().chain([step]))
                    .collect();
                (0..count)
                    .filter(later)
                    .for_each(|step| self.steps[step].live &= kept.contains(&step));
                history.add(&fork(
                    boundary.map(|step| history.graph.hash(self.steps[step].seq)),
                    *keep_trusted,
                ));
            }
        }
    }
}

fn play(actions: &[Action]) -> (Model, TestHistory) {
    let (mut model, mut history) = (Model::default(), TestHistory::default());
    actions.iter().for_each(|action| model.apply(action, &mut history));
    (model, history)
}

fn snapshot(graph: &Graph) -> Vec<u8> {
    let mut bytes = Vec::new();
    graph.write_snapshot(&mut bytes).unwrap();
    bytes
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn trust_agrees_with_the_model(actions in actions()) {
        let (model, history) = play(&actions);
        let (states, trust) = (model.states(), history.trust());
        let seq = |step: usize| model.steps[step].seq;
        prop_assert_eq!(history.graph.live().collect::<Vec<_>>(), model.live().map(seq).collect::<Vec<_>>());
        prop_assert_eq!(model.steps.iter().map(|step| trust.state(step.seq)).collect::<Vec<_>>(), states.clone());

        let is_fault = |step: &usize| matches!(states[*step], State::Failed | State::Suspect);
        let relevant: BTreeSet<_> = model.live().flat_map(|step| model.upstream(step).into_iter().chain([step])).collect();
        let roots: Vec<_> = relevant.into_iter().filter(|step| is_fault(step) && !model.upstream(*step).iter().any(is_fault)).collect();
        let resume = model.live().rfind(|step| states[*step] == State::Trusted && roots.first().is_none_or(|root| step < root));
        prop_assert_eq!(history.summary().root_causes, roots.into_iter().map(seq).collect::<Vec<_>>());
        prop_assert_eq!(history.summary().resume_from, resume.map(seq));
    }

    #[test]
    fn an_incremental_fold_equals_a_fold_from_nothing(actions in actions(), cuts in any::<[Index; 2]>()) {
        let (_, history) = play(&actions);
        let mut graph = Graph::default();
        for (at, event) in history.events.iter().enumerate() {
            if cuts.iter().any(|cut| cut.index(history.events.len()) == at) {
                let bytes = snapshot(&graph);
                graph = Graph::read_snapshot(&mut bytes.as_slice(), bytes.len() as u64).unwrap();
            }
            graph.step(event.get()).unwrap();
        }
        prop_assert_eq!(snapshot(&graph), snapshot(&history.graph));
        prop_assert_eq!(Trust::of(&graph).unwrap(), history.trust());
    }

    #[test]
    fn playback_shows_each_moment_as_it_was(actions in actions(), wanted in any::<Index>(), claimed in 0..2_u64) {
        let events = play(&actions).1.events;
        prop_assume!(!events.is_empty());
        let wanted = wanted.index(events.len()) as Seq;
        // A history that claims to be long has its frames thinned out.
        let mut playback = Playback::new(events.len() as u64 + claimed * 5000, Some(wanted));
        events.iter().for_each(|event| playback.step(event.get()).unwrap());
        let frames = playback.finish(None).unwrap().1;
        prop_assert!(frames.iter().any(|frame| (frame.from..=frame.to).contains(&wanted)));
        let (mut codes, mut graph) = (vec![0; events.len()], Graph::default());
        for frame in frames {
            for StateChange { first, count, code } in frame.changes {
                codes[first as usize..][..count as usize].fill(code);
            }
            for moment in frame.from..=frame.to {
                events[graph.len() as usize..=moment as usize].iter().for_each(|event| graph.step(event.get()).unwrap());
                let trust = Trust::of(&graph).unwrap();
                for step in (0..=moment).filter(|seq| graph.is_step(*seq)) {
                    let gone = if graph.is_live(step) { 0 } else { NOT_LIVE };
                    prop_assert_eq!(codes[step as usize], trust.state(step) as u8 + gone);
                }
            }
        }
    }

    #[test]
    fn the_suggested_verdict_makes_a_boundary(actions in actions()) {
        let (_, mut history) = play(&actions);
        if let Some(step) = history.summary().candidate {
            history.add(&verdict(history.graph.hash(step), Verdict::Trusted, true));
            prop_assert_eq!(history.trust().state(step), State::Trusted);
        }
    }

    #[test]
    fn the_path_of_why_ends_at_the_cause(actions in actions()) {
        let (_, history) = play(&actions);
        let (graph, trust) = (&history.graph, history.trust());
        for step in graph.live() {
            let path = trust.cause(graph, step);
            let mut here = step;
            for hop in &path {
                prop_assert!(graph.upstream(here).any(|edge| edge == (hop.to, hop.edge)));
                here = hop.to;
            }
            match trust.state(step) {
                State::Tainted => prop_assert!(trust.verdict(here).is_some_and(Verdict::taints)),
                State::Provisional => prop_assert_eq!(trust.verdict(here), None),
                State::NotPipelineStep if trust.is_downstream_of_fault(step) => {
                    prop_assert!(trust.verdict(here).is_some_and(Verdict::taints));
                }
                _ => prop_assert!(path.is_empty()),
            }
        }
    }

    #[test]
    fn a_damaged_snapshot_never_panics(actions in actions(), at in any::<Index>(), byte in any::<u8>()) {
        let mut bytes = snapshot(&play(&actions).1.graph);
        *at.get_mut(&mut bytes) = byte;
        if let Some(graph) = Graph::read_snapshot(&mut bytes.as_slice(), bytes.len() as u64) {
            prop_assert!(Trust::of(&graph).is_ok());
        }
    }
}
