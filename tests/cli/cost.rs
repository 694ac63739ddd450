//! `agentlog cost`
