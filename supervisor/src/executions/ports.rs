//! `--port`: connections to the host's loopback go on to a server in the sandbox. Bytes are
//! copied, never read.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use leasehold_sandbox::{Network, Sandbox};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, JoinSet, spawn_blocking};

use crate::error::{Cannot, Code, Result};
use crate::protocol::Port;

const MAX_CONNECTIONS: usize = 256;
/// How long a connection outlives its sandbox, to deliver what the server sent last.
const LINGER: Duration = Duration::from_secs(10);

/// Ports that are bound, and lead nowhere yet.
pub struct Listeners(Vec<(TcpListener, u16, Handle)>);

/// Dropping it frees the ports, and ends their connections within [`LINGER`].
#[derive(Default)]
pub struct Forwards(Vec<(Handle, JoinHandle<io::Result<()>>)>);

struct Connections(JoinSet<io::Result<()>>);

impl Listeners {
    pub fn bind(ports: &[Port]) -> Result<Self> {
        let bind = |&Port { host, sandbox }| {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, host)).map_err(|cause| {
                let hint =
                    format_args!("choose a free port of the host: `--port HOST_PORT:{sandbox}`");
                Code::Conflict
                    .error(format_args!("cannot listen on 127.0.0.1:{host}: {cause}"), hint)
            })?;
            Ok((listener, sandbox, Handle::try_current().cannot("forward a port")?))
        };
        ports.iter().map(bind).collect::<Result<_>>().map(Self)
    }

    pub fn forward_to(self, sandbox: &Sandbox) -> Result<Forwards, leasehold_sandbox::Error> {
        let mut forwards = Forwards::default();
        for (listener, port, runtime) in self.0 {
            let task = runtime.spawn(accept(listener, Arc::new(sandbox.network()?), port));
            forwards.0.push((runtime, task));
        }
        Ok(forwards)
    }
}

impl Drop for Forwards {
    fn drop(&mut self) {
        for (runtime, task) in self.0.drain(..) {
            task.abort();
            // The next writer may want the same port at once.
            let _ = runtime.block_on(task);
        }
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        let mut open = std::mem::take(&mut self.0);
        if let Ok(runtime) = Handle::try_current() {
            let ended = async move { while open.join_next().await.is_some() {} };
            runtime.spawn(tokio::time::timeout(LINGER, ended));
        }
    }
}

async fn accept(listener: TcpListener, network: Arc<Network>, port: u16) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let Connections(connections) = &mut Connections(JoinSet::new());
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((outside, _)) => drop(connections.spawn(relay(outside, Arc::clone(&network), port))),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn relay(mut outside: TcpStream, network: Arc<Network>, port: u16) -> io::Result<()> {
    let inside = spawn_blocking(move || network.connect(port)).await??;
    inside.set_nonblocking(true)?;
    let mut inside = TcpStream::from_std(inside)?;
    [&outside, &inside].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    tokio::io::copy_bidirectional(&mut outside, &mut inside).await.map(drop)
}
