//! `--port`: from the host's loopback to a server in a sandbox.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, Ordering};

use leasehold_tests::{Host, Run, Running};

/// Answers each connection with its name and all that it was sent. With `once`, it then exits.
const SERVER: &str = "import socket, sys
address, port, name = sys.argv[1:]
family = socket.AF_INET6 if ':' in address else socket.AF_INET
server = socket.create_server((address, int(port)), family=family)
print('up', flush=True)
while True:
    with server.accept()[0] as client:
        client.sendall(name.encode() + client.makefile('rb').read())
    if name == 'once': break";

/// A port that no other test is given, below those that the kernel hands out.
fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 10000 + (std::process::id() % 1000) as u16 * 20;
    std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::SeqCst))
        .find(|&port| is_free(port))
        .expect("a port")
}

fn is_free(port: u16) -> bool {
    TcpListener::bind(("127.0.0.1", port)).is_ok()
}

fn serve(host: &Host, args: &[&str], server: [&str; 3]) -> Running {
    let mut running = host.cli(args).args(["--", "python3", "-c", SERVER]).args(server).start();
    assert_eq!(running.line(), "up");
    running
}

fn send(port: u16, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).expect("a connection");
    stream
        .write_all(text.as_bytes())
        .and_then(|()| stream.shutdown(Shutdown::Write))
        .expect("sent");
    stream
}

fn ask(port: u16, text: &str) -> String {
    std::io::read_to_string(send(port, text)).expect("an answer")
}

#[test]
fn a_server_is_reached_whichever_local_address_it_listens_on() {
    let (host, _app) = Host::with_app(&[], &[]);
    let large = "x".repeat(3 << 20);
    for (task, address) in [("a", "127.0.0.1"), ("b", "0.0.0.0"), ("c", "::1"), ("d", "::")] {
        let port = free_port();
        let number = port.to_string();
        let _server = serve(&host, &["run", task, "--port", &number], [address, &number, task]);
        assert!(ask(port, &large) == format!("{task}{large}"), "{address}");
    }
}

#[test]
fn two_sandboxes_serve_the_same_port_at_different_ports_of_the_host() {
    let host = Host::default();
    let servers = ["a", "b"].map(|name| {
        let port = free_port();
        let args = ["exec", "--port", &format!("{port}:3000")];
        (name, port, serve(&host, &args, ["127.0.0.1", "3000", name]))
    });
    servers.iter().for_each(|(name, port, _)| assert_eq!(ask(*port, ""), *name));
}

#[test]
fn a_port_in_use_is_refused_and_leaves_no_lease() {
    let (host, _app) = Host::with_app(&[], &[]);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let (free, taken) = (free_port(), taken.local_addr().unwrap().port().to_string());
    let args = ["run", "t", "--port", &free.to_string(), "--port", &taken, "--", "true"];
    host.refused(&args, "conflict");
    assert!(host.status("t")["lease"].is_null() && is_free(free));
}

#[test]
fn a_port_goes_to_whoever_takes_over_and_is_free_at_the_end() {
    let (host, _app) = Host::with_app(&[], &[]);
    let port = free_port();
    let args = ["run", "t", "--takeover", "--port", &format!("{port}:3000")];
    let mut old = serve(&host, &args, ["127.0.0.1", "3000", "old"]);
    assert_eq!(ask(port, ""), "old");
    let mut held_open = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let mut new = serve(&host, &args, ["127.0.0.1", "3000", "once"]);
    old.finish().exits(137);
    assert!(!matches!(held_open.read(&mut [0]), Ok(1)));
    assert_eq!(ask(port, ""), "once");
    new.finish().exits(0);
    assert!(is_free(port));
}

#[test]
fn an_answer_arrives_whole_though_its_server_exits_at_once() {
    let (host, port) = (Host::default(), free_port());
    let args = ["exec", "--port", &format!("{port}:3000")];
    let mut server = serve(&host, &args, ["127.0.0.1", "3000", "once"]);
    assert_eq!(ask(port, &"x".repeat(16 << 20)).len(), 4 + (16 << 20));
    server.finish().exits(0);
}

#[test]
fn a_port_is_bound_on_loopback_only_and_opens_no_way_out() {
    let (host, port) = (Host::default(), free_port());
    let ours = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "for port in {port} {}; do bash -c \": </dev/tcp/127.0.0.1/$port\" || echo closed; done; cat",
        ours.local_addr().unwrap().port()
    );
    let mut sandbox = host.sh(&["exec", "--port", &format!("{port}:3000")], &script).start();
    assert_eq!([sandbox.line(), sandbox.line()], ["closed"; 2]);
    // This would clash with a listener on every address.
    TcpListener::bind(("127.0.0.2", port)).unwrap();
    // Nothing listens inside.
    assert!(!matches!(TcpStream::connect(("127.0.0.1", port)).unwrap().read(&mut [0]), Ok(1)));
    sandbox.finish().exits(0);
}
