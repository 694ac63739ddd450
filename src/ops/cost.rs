//! Say what the model calls cost, by session, model, day or project.
