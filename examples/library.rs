//! Records three steps, fails one, and goes on in a fork: `cargo run --example library -- DIR`.

use agentlog::{Error, Event, Log, Verdict};

fn main() -> Result<(), Error> {
    let store = std::env::args().nth(1).unwrap_or_else(|| ".agentlog".to_owned());
    tell_story(&store)?.iter().for_each(|line| println!("{line}"));
    Ok(())
}

/// Gives the live steps of the session and of its fork, each with its state.
pub(crate) fn tell_story(store: &str) -> Result<Vec<String>, Error> {
    let step = |name| Event::new("step_captured").data("name", name);
    let session = Log::open(store)?.session("sales")?;
    let load = session.append(&step("load").content("output", "120, 80, -40"))?;
    let clean = session.append(&step("clean"))?;
    session.append(&step("total").after([clean]))?;

    session.judge(load, Verdict::Trusted)?;
    session.judge(clean, Verdict::Failed)?;
    let fork = session.fork(load)?;
    fork.append(&step("clean"))?;
    fork.verify()?;

    let mut lines = Vec::new();
    for session in [session, fork] {
        for step in session.status()?.steps {
            lines.push(format!("{}: {} is {}", session.id(), step.name, step.state));
        }
    }
    Ok(lines)
}
