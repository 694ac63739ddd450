//! A recorded run, made ready to be continued.

use super::past::{ContinuePlan, GivenResult, History, Keeping, Past, run_to_continue};
use super::proxy::KeptConversations;
use crate::error::Result;
use crate::fold::Seq;
use crate::session::{OpenSession, Run};
use crate::store::Store;

/// What the user says about the steps that a continue does not serve.
#[derive(Clone, Default)]
pub(crate) struct ContinueOptions {
    pub(crate) set: Vec<GivenResult>,
    /// The names of the steps whose effects may happen again.
    pub(crate) allow_repeat: Vec<String>,
}

/// A fork that is about to be made: its boundary, and the steps that it drops, in log order.
pub(crate) type NextFork<'a> = (Option<Seq>, &'a [Seq]);

/// All that a run needs in order to go on from an earlier one.
pub(crate) struct Continuation {
    /// The run that it continues.
    pub(crate) run: Run,
    pub(crate) plan: ContinuePlan,
    pub(super) allow_repeat: Vec<String>,
    /// The kept work, if the run was scanned.
    pub(super) past: Option<Past>,
    /// The kept work, if the run went through the proxy.
    pub(super) conversations: Option<KeptConversations>,
}

impl Continuation {
    /// Prepares to continue the last run that `is_candidate` accepts. `None` if there is none.
    ///
    /// With a `fork` it keeps what that keeps, and without, each step that nobody distrusts.
    pub(crate) fn prepare(
        (store, session): (&Store, &OpenSession),
        is_candidate: impl Fn(&Run) -> bool,
        fork: Option<NextFork<'_>>,
        options: &ContinueOptions,
    ) -> Result<Option<Self>> {
        let keeping = fork.map_or(Keeping::NotDistrusted, |(boundary, dropped)| Keeping::AsFork {
            boundary,
            dropped,
        });
        let runs = Run::all(session)?;
        let Some(run) = run_to_continue(session, &runs, keeping, is_candidate)? else {
            return Ok(None);
        };
        let (settings, mut content) = (store.config()?.run, store.content());
        let mut history = History::read(session, &mut content, (&runs, run), keeping)?;
        options.set.iter().try_for_each(|given| history.set(session, given))?;
        let mut plan = history.plan((store, session), run, &options.allow_repeat, &settings)?;
        let allowed = [options.allow_repeat.as_slice(), &settings.read_only_tools].concat();
        let (past, conversations) = if run.is_proxied {
            let reader = (session, &mut content);
            (None, Some(KeptConversations::read(reader, &history, allowed, &settings, &mut plan)?))
        } else {
            (Some(Past::for_continue(history, content, allowed)), None)
        };
        let allow_repeat = options.allow_repeat.clone();
        Ok(Some(Self { run: run.clone(), plan, allow_repeat, past, conversations }))
    }
}
