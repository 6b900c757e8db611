//! The forge's address: a small HTTP server that passes each request on, unless a test has a rule.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

/// Each test has a network namespace of its own.
pub const URL: &str = "http://127.0.0.1:3000";

/// A request or a reply.
#[derive(Clone, Debug, Default)]
pub struct Message {
    pub first: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// Takes a request and the way to the forge. With `None`, the connection is dropped.
type Rule = Arc<dyn Fn(&Message, &dyn Fn() -> Message) -> Option<Message> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Front {
    rule: Arc<Mutex<Option<Rule>>>,
    seen: Arc<Mutex<Vec<Message>>>,
}

impl Message {
    pub fn reply(status: u16, body: &Value) -> Self {
        let (first, body) = (format!("HTTP/1.1 {status} -"), body.to_string().into());
        Self { first, body, ..Self::default() }.with("content-type", "application/json")
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::reply(status, &json!({"message": message}))
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.retain(|(old, _)| old != name);
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(it, _)| it == name).map_or("", |(_, value)| value)
    }

    pub fn method(&self) -> &str {
        self.first.split(' ').next().unwrap()
    }

    /// A request's path and query, or a reply's status.
    pub fn target(&self) -> &str {
        self.first.split(' ').nth(1).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn is_api(&self) -> bool {
        self.target().starts_with("/api/")
    }

    pub fn is_push(&self) -> bool {
        self.method() == "POST" && self.target().ends_with("/git-receive-pack")
    }

    /// Whether it changes anything.
    pub fn is_effect(&self) -> bool {
        self.is_push() || self.is_api() && self.method() != "GET"
    }

    /// With no length given, the body is all the rest if `to_the_end`, and else empty.
    pub fn read(mut from: impl BufRead, to_the_end: bool) -> io::Result<Self> {
        let mut message = Self { first: line(&mut from)?, ..Self::default() };
        while let Some((name, value)) = line(&mut from)?.split_once(": ") {
            message.headers.push((name.to_lowercase(), value.into()));
        }
        if message.header("transfer-encoding") == "chunked" {
            while let Ok(size @ 1..) = u64::from_str_radix(&line(&mut from)?, 16) {
                io::copy(&mut io::Read::take(&mut from, size), &mut message.body)?;
                line(&mut from)?;
            }
        } else {
            let size = message.header("content-length").parse();
            let size = size.unwrap_or(if to_the_end { u64::MAX } else { 0 });
            io::copy(&mut from.take(size), &mut message.body)?;
        }
        message.headers.retain(|(name, _)| name != "transfer-encoding");
        Ok(message)
    }

    pub fn write(&self, mut to: impl Write) -> io::Result<()> {
        let whole =
            self.clone().with("content-length", self.body.len()).with("connection", "close");
        let headers: String = whole.headers.iter().map(|(k, v)| format!("{k}: {v}\r\n")).collect();
        to.write_all(&[format!("{}\r\n{headers}\r\n", self.first).as_bytes(), &self.body].concat())
    }
}

fn line(from: &mut impl BufRead) -> io::Result<String> {
    from.lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}

impl Front {
    /// It answers at every address of the namespace's loopback, so 127.0.0.2 is another host.
    pub fn start(forge: impl Fn(&Message) -> Message + Send + Sync + 'static) -> Self {
        let (front, forge) = (Self::default(), Arc::new(forge));
        let (listener, shared) = (TcpListener::bind("0.0.0.0:3000").unwrap(), front.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (front, forge) = (shared.clone(), Arc::clone(&forge));
                thread::spawn(move || front.serve(&stream, &*forge));
            }
        });
        front
    }

    fn serve(&self, stream: &TcpStream, forge: &dyn Fn(&Message) -> Message) -> io::Result<()> {
        let request = Message::read(BufReader::new(stream), false)?;
        self.seen.lock().unwrap().push(request.clone());
        let rule = self.rule.lock().unwrap().clone();
        let pass = || forge(&request);
        let reply = rule.map_or_else(|| Some(pass()), |rule| rule(&request, &pass));
        reply.map_or(Ok(()), |reply| reply.write(stream))
    }

    pub fn rule(
        &self,
        rule: impl Fn(&Message, &dyn Fn() -> Message) -> Option<Message> + Send + Sync + 'static,
    ) {
        *self.rule.lock().unwrap() = Some(Arc::new(rule));
    }

    /// Gives `reply` to each request that is `wanted`.
    pub fn answer(&self, wanted: fn(&Message) -> bool, reply: Message) {
        self.rule(move |request, pass| Some(if wanted(request) { reply.clone() } else { pass() }));
    }

    pub fn mend(&self) {
        *self.rule.lock().unwrap() = None;
    }

    /// The requests since this was last called.
    pub fn seen(&self) -> Vec<Message> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}
