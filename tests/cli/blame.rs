//! `agentlog blame`
