//! Doing the same for each of a task's repositories at once.

use std::thread;

use crate::cancel;
use crate::error::{Cannot, Error, Result};

/// The most at a time. The work is mostly waiting, for git and for the disk.
pub const WIDTH: usize = 8;

pub fn map<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
    if let [only] = items {
        return Ok(vec![work(only)?]);
    }
    let (mut results, work) = (Vec::new(), &work);
    for batch in items.chunks(WIDTH) {
        thread::scope(|scope| {
            let start = |item| {
                thread::Builder::new().spawn_scoped(scope, {
                    let client = cancel::client();
                    move || cancel::for_client(client, || work(item))
                })
            };
            let threads: Vec<_> = batch.iter().map(start).collect();
            for thread in threads {
                results.push(
                    thread
                        .cannot("start a thread")?
                        .join()
                        .map_err(|_| Error::failed("a thread panicked"))??,
                );
            }
            Ok::<_, Error>(())
        })?;
    }
    Ok(results)
}
