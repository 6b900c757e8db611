//! The supervisor's end of one run of the forge's client.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Stdio};

use leasehold_sandbox::{Channel, descriptor_path, first_readable};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::de::DeserializeOwned;

use super::Place;
use super::job::{Ask, Order, Said};
use crate::cancel::{self, STALL};
use crate::error::{Cannot, Result};
use crate::git::AsUser;

/// Orders are carried out one at a time, as GitHub asks of its clients. Dropping it ends the client.
pub struct Session<'a> {
    client: Child,
    channel: Channel,
    /// It gives up once one of these is readable.
    ends: [BorrowedFd<'a>; 2],
    progress: Box<dyn Fn(String) + 'a>,
}

impl<'a> Session<'a> {
    pub fn start(
        program: &Path,
        owner: &AsUser,
        ends: [BorrowedFd<'a>; 2],
        progress: impl Fn(String) + 'a,
    ) -> Result<Self> {
        let start = || {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_read_timeout(Some(STALL))?;
            ours.set_write_timeout(Some(STALL))?;
            // By descriptor, since the owner cannot enter the folder that it is in.
            let program = File::open(program)?;
            let mut client = owner.command(descriptor_path(&program));
            client.args(["internal", "forge"]).stdin(OwnedFd::from(theirs));
            Ok::<_, std::io::Error>((
                client.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?,
                ours,
            ))
        };
        let (client, ours) = start().cannot("start the forge's client")?;
        Ok(Self { client, channel: ours.into(), ends, progress: Box::new(progress) })
    }

    pub fn ask<T: DeserializeOwned>(&self, place: &Place, ask: Ask) -> Result<T> {
        const HEAR: &str = "hear from the forge's client";
        self.channel.send(&Order { place: place.clone(), ask }, &[]).cannot(HEAR)?;
        let [one, other] = self.ends;
        while first_readable(&[one, other, self.channel.as_fd()], None).cannot(HEAR)? == Some(2) {
            match self.channel.receive().cannot(HEAR)?.0 {
                Said::Waiting(why) => (self.progress)(why),
                Said::Done(answer) => return serde_json::from_value(answer?).cannot(HEAR),
            }
        }
        Err(cancel::cancelled())
    }

    /// For an order that has no answer.
    pub fn tell(&self, place: &Place, ask: Ask) -> Result<()> {
        self.ask(place, ask)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        // It leads its own group, with any credential helper that it is waiting for.
        let _ = kill_process_group(Pid::from_child(&self.client), Signal::KILL);
        let _ = self.client.wait();
    }
}
