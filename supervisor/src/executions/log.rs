//! What a task's writers printed, on disk and bounded: the latest 4 to 8 MiB.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

const MAX_FILE: u64 = 4 << 20;
/// How often a follower checks whether it is still wanted.
const GLANCE: Duration = Duration::from_millis(200);

pub struct Log {
    path: PathBuf,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Opened at the first byte, with its length.
    file: Option<(File, u64)>,
    rotations: u64,
    writes: u64,
    writers: u32,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, state: Mutex::default(), changed: Condvar::new() }
    }

    pub(super) fn begin(&self) {
        self.state.lock().writers += 1;
    }

    pub(super) fn end(&self) {
        let mut state = self.state.lock();
        (state.writers, state.file) = (state.writers.saturating_sub(1), None);
        self.changed.notify_all();
    }

    pub(super) fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.state.lock();
        let (mut file, mut length) = state.file.take().map_or_else(|| self.open(), Ok)?;
        if length >= MAX_FILE {
            fs::rename(&self.path, self.older())?;
            state.rotations += 1;
            (file, length) = self.open()?;
        }
        file.write_all(bytes)?;
        state.file = Some((file, length + bytes.len() as u64));
        state.writes += 1;
        self.changed.notify_all();
        Ok(())
    }

    /// Gives `take` the log piece by piece, and with `follow` what comes until the writer ends.
    /// While waiting it gives empty pieces. It stops when `take` returns false.
    pub fn read(&self, follow: bool, mut take: impl FnMut(&[u8]) -> bool) {
        let mut buffer = vec![0; 64 << 10];
        let mut drain = |file: &mut Option<File>| {
            while let Some(Ok(count @ 1..)) = file.as_mut().map(|file| file.read(&mut buffer)) {
                if !take(buffer.get(..count).unwrap_or_default()) {
                    return false;
                }
            }
            take(&[])
        };
        let (mut current, mut rotations) = (None, None);
        loop {
            let mut state = self.state.lock();
            let mut finished = Vec::new();
            if rotations != Some(state.rotations) {
                // The older file is the one that is open already, unless this fell behind.
                let has_older = current.is_some() && rotations == state.rotations.checked_sub(1);
                finished
                    .extend([current.take(), File::open(self.older()).ok().filter(|_| !has_older)]);
                rotations = Some(state.rotations);
            }
            current = current.or_else(|| File::open(&self.path).ok());
            let (writes, is_last) = (state.writes, !follow || state.writers == 0);
            if !parking_lot::MutexGuard::unlocked(&mut state, || {
                finished.iter_mut().chain([&mut current]).all(&mut drain)
            }) || is_last
            {
                return;
            }
            self.changed.wait_while_for(
                &mut state,
                |state| state.writes == writes && state.writers > 0,
                GLANCE,
            );
        }
    }

    pub fn remove(&self) {
        [self.older(), self.path.clone()].iter().for_each(|path| drop(fs::remove_file(path)));
    }

    fn open(&self) -> io::Result<(File, u64)> {
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::options().create(true).append(true).open(&self.path)?;
        file.metadata().map(|found| (file, found.len()))
    }

    fn older(&self) -> PathBuf {
        self.path.with_extension("old")
    }
}
