//! Give each line of a file its step, session, prompt and trust state.
