//! `agentlog erase --matching`
