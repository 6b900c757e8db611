//! `leasehold internal proxy`: the process that reads one sandbox's traffic. It holds that
//! execution's rules and keys and no other's, and is confined before it accepts a connection.

mod access;
mod forward;
mod hello;
mod http;
mod mask;
mod route;
mod socks;
mod tunnel;

use std::cell::LazyCell;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use leasehold_sandbox::{Channel, confine_service, first_readable};
use rustix::io::ioctl_fionbio;
use rustix::net::{SocketFlags, accept_with};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use self::access::{Access, Target};
use self::route::Route;
pub use self::route::trust_the_hosts_roots;
use self::tunnel::{Sending, Tunnel};
use super::job::{Door, Job, Report};
use crate::error::{Cannot, Error, Result};

/// Just above the uids that sandboxes are given.
const UID: u32 = 0x7ffe_0000;
/// What the C library reads to resolve a name, with the modules that it loads for that.
const READABLE: [&str; 13] = [
    "/etc/gai.conf",
    "/etc/host.conf",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/resolv.conf",
    "/run/NetworkManager",
    "/run/resolvconf",
    "/run/systemd/resolve",
    "/etc/ld.so.cache",
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
];
const MAX_MEMORY: u64 = 512 << 20;
/// More wait their turn.
const MAX_CONNECTIONS: usize = 512;
/// One waits for the supervisor, and the others look up names.
const MAX_THREADS: usize = 16;
/// How long what a sandbox sent just before its end has to go out.
const LAST_WORDS: Duration = Duration::from_millis(250);

enum Service {
    Proxy,
    Forward(SocketAddr),
    Route(Box<Route>),
}

pub fn main() -> Result<()> {
    let supervisor = io::stdin().as_fd().try_clone_to_owned().cannot("take the channel")?;
    let supervisor = Arc::new(Channel::from(supervisor));
    run(&supervisor)
        .inspect_err(|error| drop(supervisor.send(&Report::Failed(error.to_string()), &[])))
}

fn run(supervisor: &Arc<Channel>) -> Result<()> {
    // A parser's message could quote a key.
    let (Job { network, doors }, listeners) =
        supervisor.receive().map_err(|_| Error::failed("cannot read the job"))?;
    let tls = LazyCell::<_>::new(route::trust_the_hosts_roots);
    let prepare = |door| match door {
        Door::Proxy => Ok(Service::Proxy),
        Door::Forward(address) => Ok(Service::Forward(address)),
        Door::Route(credential) => {
            Route::new(*credential, &tls).map(|route| Service::Route(route.into()))
        }
    };
    // This reads the host's certificates, which is why the proxy needs no right to them.
    let services = doors.into_iter().map(prepare).collect::<Result<Vec<_>>>()?;
    confine_service(UID, &READABLE, MAX_MEMORY)?;

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_io().enable_time().max_blocking_threads(MAX_THREADS).build();
    let runtime = runtime.cannot("start the runtime")?;
    let access = Arc::new(Access::new(network, Arc::clone(supervisor)));
    let served = runtime.block_on(serve(
        Arc::clone(supervisor),
        access,
        services.into_iter().zip(listeners),
    ));
    runtime.shutdown_background();
    served.cannot("serve")
}

/// Until the supervisor closes its end.
async fn serve(
    supervisor: Arc<Channel>,
    access: Arc<Access>,
    doors: impl Iterator<Item = (Service, OwnedFd)>,
) -> io::Result<()> {
    let (stop, _) = watch::channel(());
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    for (service, listener) in doors {
        ioctl_fionbio(&listener, true)?;
        let listener = TcpListener::from_std(listener.into())?;
        let (access, slots) = (Arc::clone(&access), Arc::clone(&slots));
        tokio::spawn(accept(listener, service.into(), access, slots, stop.subscribe()));
    }
    spawn_blocking(move || first_readable(&[supervisor.as_fd()], None)).await??;
    stop.send_replace(());
    let _ = timeout(LAST_WORDS, stop.closed()).await;
    Ok(())
}

async fn accept(
    listener: TcpListener,
    service: Arc<Service>,
    access: Arc<Access>,
    slots: Arc<Semaphore>,
    mut stop: watch::Receiver<()>,
) {
    let admit = async |client, sending| {
        let slot = Arc::clone(&slots).acquire_owned().await;
        let attended = attend(client, Arc::clone(&service), Arc::clone(&access), sending);
        tokio::spawn(async move { drop((attended.await, slot)) });
    };
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = stop.changed() => break,
        };
        match accepted {
            Ok((client, _)) => admit(client, stop.clone()).await,
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
    // The kernel is asked for the last ones, as the runtime may not have heard of them yet.
    while let Ok(client) = accept_with(&listener, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC) {
        if let Ok(client) = TcpStream::from_std(client.into()) {
            admit(client, stop.clone()).await;
        }
    }
}

async fn attend(
    client: TcpStream,
    service: Arc<Service>,
    access: Arc<Access>,
    sending: Sending,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    match &*service {
        Service::Proxy => {
            let mut first = [0];
            client.peek(&mut first).await?;
            if first == [socks::VERSION] {
                socks::serve(client, &access, sending).await
            } else {
                forward::serve(client, &access, sending).await
            }
        }
        Service::Forward(address) => {
            let target = Target { host: address.ip().into(), port: address.port() };
            match Tunnel::open(&access, target).await {
                Ok(tunnel) => tunnel.carry(client, Vec::new(), &access, Some(sending)).await,
                // A reset, the nearest thing to the refusal that a direct connection would get.
                Err(_) => client.set_zero_linger(),
            }
        }
        Service::Route(route) => {
            // A client that has gone without its answer is not waited for.
            drop(sending);
            route.serve(client, &access).await
        }
    }
}
