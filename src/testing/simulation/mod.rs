//! Two machines and a remote do random work on disks that fail and crash, beside a model of what each
//! was told is durable. `CRASHES=100000` makes a long run, and `SEED` starts it elsewhere.

mod actions;
mod machine;

use std::collections::BTreeMap;

use self::actions::{Action, Shared, Turn};
use self::machine::Machine;
use super::random::{SeededRng, env_number};
use crate::error::ErrorKind;

const ACTIONS_PER_RUN: usize = 40;

/// The two machines, and all that they share.
struct World {
    machines: [Machine; 2],
    shared: Shared,
    /// What has happened so far, which is printed on a failure.
    trace: String,
    rng: SeededRng,
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.trace);
        }
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let (machines, trace) = (["a", "b"].map(Machine::new), format!("SEED={seed}\n"));
        Self { machines, shared: Shared::new(), trace, rng: SeededRng(seed) }
    }

    /// Does random actions with random faults, and counts in `done` those that finished. Returns
    /// how many crashes there were.
    fn run(&mut self, done: &mut BTreeMap<Action, u64>) -> u64 {
        let Self { machines, shared, trace, rng } = self;
        // Most other actions need something to have been appended.
        let choices = [Action::ALL, &[Action::Append; 3]].concat();
        let mut crashes = 0;
        for _ in 0..ACTIONS_PER_RUN {
            let (action, who, trouble) = (*rng.pick(&choices), rng.below(2), rng.below(5));
            let (machine, is_crash) = (&mut machines[who], trouble >= 2);
            if trouble > 0 {
                // An action takes from tens of calls to thousands.
                let reach = 50 << rng.below(6);
                machine.disk.fail_in(1 + rng.below(reach) as u64, is_crash);
            }
            shared.remote.held().fault = (trouble == 0).then(|| (rng.below(40), rng.below(2) == 0));
            let outcome = Turn::start(machine, shared, rng).and_then(|turn| turn.take(action));
            let has_failed = machine.disk.clear_fault();
            *trace += &format!(
                "{who} {action:?}, failed {has_failed}, crashed {is_crash}: {outcome:?}\n"
            );
            if is_crash {
                machine.disk.crash(rng);
                crashes += 1;
            }
            machine.recover_and_check(&shared.asked);
            match outcome {
                Ok(sessions) => {
                    *done.entry(action).or_default() += 1;
                    sessions.iter().for_each(|session| machine.learn(session));
                }
                Err(error) => {
                    assert!(has_failed || error.kind() != ErrorKind::Damaged, "{action:?}: {error}")
                }
            }
        }
        crashes
    }
}

#[test]
fn nothing_acknowledged_is_lost() {
    let (wanted, mut seed) = (env_number("CRASHES", 200), env_number("SEED", 0));
    let (mut crashes, mut done) = (0, BTreeMap::new());
    while crashes < wanted {
        crashes += World::new(seed).run(&mut done);
        seed += 1;
    }
    println!("{crashes} crashes; finished: {done:?}");
    let did_all = done.len() == Action::ALL.len();
    assert!(wanted < 200 || did_all, "some action never got to its end: {done:?}");
}
