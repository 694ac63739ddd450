//! The event types, and which of them are steps.

/// Types that start with this are agentlog's own bookkeeping; input may not use it.
const OWN_PREFIX: &str = "agentlog.";

/// Defines [`Kind`]. Steps come first, so that a kind's number tells whether it is one.
macro_rules! kinds {
    (steps { $($step:ident = $step_name:literal,)* } bookkeeping { $($other:ident = $name:literal,)* }) => {
        /// The type of an event, as far as this version knows it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub(crate) enum Kind {
            $($step,)*
            /// A type this version does not know, which makes it a step.
            Custom,
            $($other,)*
            /// A type that starts with `agentlog.`.
            Own,
        }

        impl Kind {
            /// Every kind, in the order of their numbers.
            const ALL: &[Self] = &[$(Self::$step,)* Self::Custom, $(Self::$other,)* Self::Own];

            /// The kind of the type called `name`.
            pub(crate) fn of(name: &str) -> Self {
                match name {
                    $($step_name => Self::$step,)*
                    $($name => Self::$other,)*
                    _ if name.starts_with(OWN_PREFIX) => Self::Own,
                    _ => Self::Custom,
                }
            }

            /// The type's name, for a known type.
            pub(crate) fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$step => Some($step_name),)*
                    $(Self::$other => Some($name),)*
                    Self::Custom | Self::Own => None,
                }
            }
        }
    };
}

kinds! {
    steps {
        StepCaptured = "step_captured",
        AgentSpawned = "agent_spawned",
        TaskAssigned = "task_assigned",
        LlmCalled = "llm_called",
        ToolCalled = "tool_called",
        ResultReceived = "result_received",
        DecisionMade = "decision_made",
        CheckpointSaved = "checkpoint_saved",
        ErrorOccurred = "error_occurred",
        IterationStarted = "iteration_started",
    }
    bookkeeping {
        SessionStarted = "session_started",
        SessionEnded = "session_ended",
        SessionForked = "session_forked",
        RunStarted = "run_started",
        RunFinished = "run_finished",
        StepAmended = "step_amended",
        VerdictRecorded = "verdict_recorded",
        RepairApplied = "repair_applied",
        ContentErased = "content_erased",
    }
}

impl Kind {
    /// The inverse of `kind as u8`.
    pub(crate) fn from_number(number: u8) -> Self {
        Self::ALL.get(usize::from(number)).copied().unwrap_or(Self::Own)
    }

    /// The names of the known types.
    pub(crate) fn known() -> impl Iterator<Item = &'static str> {
        Self::ALL.iter().filter_map(|kind| kind.name())
    }

    /// Whether events of this kind are vertices of the graph.
    pub(crate) fn is_step(self) -> bool {
        self as u8 <= Self::Custom as u8
    }

    /// Whether only agentlog itself may write it.
    pub(crate) fn is_reserved(self) -> bool {
        matches!(self, Self::SessionForked | Self::ContentErased | Self::Own)
    }

    /// Whether `data.subject` must name a step.
    pub(crate) fn has_subject(self) -> bool {
        matches!(self, Self::StepAmended | Self::VerdictRecorded | Self::RepairApplied)
    }
}
