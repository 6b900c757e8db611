//! Running a helper: see [`crate::helper`].

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use leasehold_sandbox::{Limits, Spec, Stream};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::de::DeserializeOwned;

use super::furnish::Furnishing;
use super::{Executions, PROGRAM, Root};
use crate::cancel;
use crate::error::{Cannot, Code, Error, Result};
use crate::helper::job::Order;

const LIMITS: Limits = Limits {
    memory: Some(4 << 30),
    pids: Some(512),
    cpus: None,
    time: Some(Duration::from_mins(30)),
};
/// Without the second, glibc grows and shrinks the heap for each object that zlib compresses.
const ENV: [(&str, &str); 3] =
    [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("MALLOC_TOP_PAD_", "4194304"), ("HOME", "/tmp")];
const MAX_REPORT: u64 = 8 << 20;

impl Executions {
    /// Carries out `order` with `root` in view, and returns its report once it is fenced. Its bulk
    /// output is added to `output`.
    pub fn helper<T: DeserializeOwned>(
        &self,
        uid: u32,
        order: &Order,
        root: Root,
        output: Option<&File>,
    ) -> Result<T> {
        let furnishing = Furnishing { paths: None, listeners: Vec::new(), limits: LIMITS };
        let mut report = memory_file()?;
        let share = |file: &File| {
            file.try_clone().map(|file| Stream::Descriptor(file.into())).cannot("share a file")
        };
        let mut input = memory_file()?;
        input
            .write_all(serde_json::json!(order).to_string().as_bytes())
            .and_then(|()| input.rewind())
            .cannot("write a job")?;
        let spec = Spec {
            argv: [PROGRAM, "internal", "helper"].map(Into::into).into(),
            env: ENV.map(|(name, value)| (name.into(), value.into())).into(),
            cwd: "/tmp".into(),
            uid,
            root,
            stdio: [share(&input)?, output.map_or(Ok(Stream::Null), share)?, share(&report)?],
            limits: LIMITS,
            // An agent can leave a folder with mode 000.
            read_any_mode: true,
        };
        let sandbox = self.launch(furnishing, spec)??;
        let exit = sandbox.wait(cancel::client().as_deref().map(AsFd::as_fd))?;
        let _fenced = sandbox.fence(Duration::ZERO).cannot("fence a helper")?;
        let exit = exit.ok_or_else(cancel::cancelled)?;

        let mut text = Vec::new();
        report
            .rewind()
            .and_then(|()| report.take(MAX_REPORT).read_to_end(&mut text))
            .cannot("read a report")?;
        match serde_json::from_slice(&text) {
            Ok(Ok(report)) => Ok(report),
            _ if !sandbox.limits_hit(exit).is_empty() => Err(Code::Limit.error(
                "reading the repository took over 4 GiB of memory, 512 processes or 30 minutes",
                "nothing was deleted: make the change smaller in a `run`",
            )),
            Ok(Err(error)) => Err(error),
            Err(_) => Err(Error::failed(format_args!(
                "a helper ended with {exit:?}: {}",
                String::from_utf8_lossy(&text)
            ))),
        }
    }
}

/// A file in memory, with no name.
pub fn memory_file() -> Result<File> {
    memfd_create("leasehold", MemfdFlags::CLOEXEC).map(File::from).cannot("create a file in memory")
}
