//! The questions about a whole store, which HTTP and MCP take in the same form.
//!
//! The comments on their fields describe a route's parameters and a tool's arguments.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::analysis::actions::Approval;
use crate::analysis::cost::{CostGrouping, CostReport};
use crate::error::{Error, Result, excerpt};
use crate::event::{ActionKind, SessionId};
use crate::fold::State;
use crate::ops::audit::{AuditAnswer, AuditRequest, audit};
use crate::ops::blame::{Blame, BlameRequest, blame};
use crate::ops::cost::{CostRequest, cost};
use crate::ops::search::{CallOutcome, Part, PatternOptions, SearchRequest, SearchResults, search};
use crate::ops::sessions::{SessionList, SessionsRequest, sessions};
use crate::ops::why::{WhyRequest, why};
use crate::ops::{Context, SessionChoice, SessionFilter};

/// How many hits a search gives unless it is told, and the most that it gives.
const DEFAULT_HITS: usize = 50;
const MAX_HITS: usize = 10_000;

/// A question, as the type of its parameters.
pub(super) trait Question: DeserializeOwned + JsonSchema + Send + 'static {
    type Answer: Serialize + JsonSchema + 'static;

    /// The field of the answer that can be long, and that MCP gives a page at a time.
    const LIST: &str;

    /// Calls the operation.
    fn ask(self, context: &mut Context<'_>) -> Result<Self::Answer>;

    /// The parameters that it was given, and ignores.
    fn ignored(&self) -> Vec<String> {
        Vec::new()
    }

    /// The errors that leave `answer` incomplete, and that it does not list itself.
    fn failures(_answer: &Self::Answer) -> &[Error] {
        &[]
    }
}

/// Which sessions to list.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct SessionsQuestion {
    /// Only sessions whose title holds this text.
    title: Option<String>,
    /// Only sessions that cost at least this many dollars.
    min_cost: Option<f64>,
    #[serde(flatten)]
    filter: SessionFilter,
    /// Any other parameter. It is not refused, since the route has always allowed one.
    #[serde(flatten)]
    #[schemars(skip)]
    others: BTreeMap<String, IgnoredAny>,
}

impl Question for SessionsQuestion {
    type Answer = SessionList;
    const LIST: &str = "sessions";

    fn ignored(&self) -> Vec<String> {
        self.others.keys().map(|name| excerpt(name)).collect()
    }

    fn ask(self, context: &mut Context<'_>) -> Result<SessionList> {
        let Self { title, min_cost, filter, .. } = self;
        sessions(context, &SessionsRequest { filter, title, min_cost, latest: None })
    }

    fn failures(answer: &SessionList) -> &[Error] {
        &answer.failures
    }
}

/// What to search for.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SearchQuestion {
    /// The text to find, in any letter case. Without it, every step with the given tool, outcome, state or action.
    text: String,
    /// Read `text` as a regular expression.
    regex: bool,
    /// Tell upper case from lower.
    case_sensitive: bool,
    /// Look only in this part of an event.
    #[serde(rename = "in")]
    part: Option<Part>,
    /// Only calls of this tool.
    tool: Option<String>,
    /// Only steps that ended so.
    outcome: Option<CallOutcome>,
    /// Only steps in this trust state.
    #[schemars(with = "Option<State>")]
    state: Option<String>,
    /// Only steps that took this kind of action.
    action: Option<ActionKind>,
    /// How many of the newest hits to give: by default 50, and at most 10,000.
    limit: Option<NonZeroUsize>,
    #[serde(flatten)]
    filter: SessionFilter,
}

impl Question for SearchQuestion {
    type Answer = SearchResults;
    const LIST: &str = "hits";

    fn ask(self, context: &mut Context<'_>) -> Result<SearchResults> {
        let named = |name: &String| {
            let state = State::ALL.into_iter().find(|state| state.name() == name);
            state.ok_or_else(|| Error::usage(format!("there is no state `{}`", excerpt(name))))
        };
        let request = SearchRequest {
            text: self.text,
            options: PatternOptions {
                is_regex: self.regex,
                is_case_sensitive: self.case_sensitive,
            },
            parts: Vec::from_iter(self.part),
            tools: Vec::from_iter(self.tool),
            outcomes: Vec::from_iter(self.outcome),
            states: self.state.iter().map(named).collect::<Result<_>>()?,
            actions: Vec::from_iter(self.action),
            sessions: self.filter,
            limit: Some(self.limit.map_or(DEFAULT_HITS, NonZeroUsize::get).min(MAX_HITS)),
        };
        search(context, &request)
    }
}

/// Which actions to list. The rules in the settings apply to all the actions of the chosen sessions.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AuditQuestion {
    /// Only actions of this kind.
    kind: Option<ActionKind>,
    /// Only actions with this approval.
    approval: Option<Approval>,
    #[serde(flatten)]
    filter: SessionFilter,
}

impl Question for AuditQuestion {
    type Answer = AuditAnswer;
    const LIST: &str = "actions";

    fn ask(self, context: &mut Context<'_>) -> Result<AuditAnswer> {
        let (kinds, approvals) = (Vec::from_iter(self.kind), Vec::from_iter(self.approval));
        audit(context, &AuditRequest { filter: self.filter, kinds, approvals })
    }
}

/// Which calls to price.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CostQuestion {
    /// What each row stands for.
    by: CostGrouping,
    #[serde(flatten)]
    filter: SessionFilter,
}

impl Question for CostQuestion {
    type Answer = CostReport;
    const LIST: &str = "rows";

    fn ask(self, context: &mut Context<'_>) -> Result<CostReport> {
        cost(context, &CostRequest { filter: self.filter, by: self.by })
    }

    fn failures(answer: &CostReport) -> &[Error] {
        &answer.failures
    }
}

/// Which lines to ask about.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BlameQuestion {
    /// A file in the server's folder, or in the store's project.
    file: String,
    /// Only these lines: `5`, `5,9` or `5,+3`.
    lines: Option<String>,
    /// The commit to read the file from. By default, it is read from the disk.
    revision: Option<String>,
    #[serde(flatten)]
    filter: SessionFilter,
}

impl Question for BlameQuestion {
    type Answer = Blame;
    const LIST: &str = "lines";

    fn ask(self, context: &mut Context<'_>) -> Result<Blame> {
        let Self { file, lines, revision, filter } = self;
        let lines = lines.iter().map(|range| range.parse()).collect::<Result<_>>()?;
        blame(
            context,
            &BlameRequest { file: file.into(), lines, revision, filter, preferred: None },
        )
    }
}

/// What to explain.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WhyQuestion {
    /// A file that a step wrote, `FILE:LINE`, a commit, or a step's hash.
    subject: String,
    /// Look only in this session. By default, the whole store is looked in.
    session: Option<SessionId>,
}

impl Question for WhyQuestion {
    /// What `agentlog why --json` prints, whose fields depend on the kind of subject.
    type Answer = Map<String, Value>;
    const LIST: &str = "files";

    fn ask(self, context: &mut Context<'_>) -> Result<Self::Answer> {
        let session = self.session.map_or(SessionChoice::Current, SessionChoice::Only);
        let explanation = why(context, &WhyRequest { session, subject: self.subject })?;
        serde_json::to_value(explanation).and_then(serde_json::from_value).map_err(Error::encoding)
    }
}
