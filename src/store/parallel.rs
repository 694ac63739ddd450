//! Spreads numbered pieces of work over the cores.

use std::sync::mpsc;
use std::thread;

/// The most threads for one job. With short queues, this bounds memory whatever the machine.
const MAX_WORKERS: usize = 8;

/// Gives `consume` the results of `work` on `0..count`, in order.
pub(crate) fn in_parallel<T: Send, R>(
    count: u64,
    work: impl Fn(u64) -> T + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = T>) -> R,
) -> R {
    if count < 4 {
        return consume(&mut (0..count).map(work));
    }
    let workers = thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    thread::scope(|scope| {
        let work = &work;
        let spawn = |first: usize| {
            let (sender, receiver) = mpsc::sync_channel((8 / workers).max(1));
            let mut numbers = (first as u64..count).step_by(workers);
            let job = move || numbers.try_for_each(|number| sender.send(work(number)).ok());
            // If no thread can be had, the receiver is closed and this thread does that share.
            let _ = thread::Builder::new().spawn_scoped(scope, job);
            receiver
        };
        let receivers: Vec<_> = (0..workers).map(spawn).collect();
        let turns = (0..count).zip(receivers.iter().cycle());
        consume(&mut turns.map(|(number, from)| from.recv().unwrap_or_else(|_| work(number))))
    })
}
