//! `agentlog audit`
