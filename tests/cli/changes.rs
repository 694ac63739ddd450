//! `agentlog changes`
