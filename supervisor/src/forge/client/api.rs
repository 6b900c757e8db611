//! Requests to one forge. Every one goes to the scheme, host and port that it was registered with.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::header::{ACCEPT, AUTHORIZATION, LINK, LOCATION, USER_AGENT};
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioExecutor;
use octocrab::{AuthState, Octocrab, OctocrabBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::Dialect;
use super::failure::{Attempt, Failure};
use super::token::Token;
use crate::egress::proxy::trust_the_hosts_roots;
use crate::error::{Cannot, Code, Result};
use crate::records::Forge;

const PATIENCE: Duration = Duration::from_mins(1);
const TO_CONNECT: Duration = Duration::from_secs(10);
const MAX_REPLY: usize = 32 << 20;
const MOST_PAGES: usize = 100;
const MOST_REDIRECTS: usize = 3;

pub struct Api {
    pub token: Token,
    dialect: &'static dyn Dialect,
    root: Uri,
    crab: Octocrab,
    runtime: Runtime,
}

/// Takes the paths beneath `/repos/OWNER/NAME/`.
#[derive(Clone, Copy)]
pub struct Repository<'a> {
    pub name: &'a str,
    pub(super) dialect: &'static dyn Dialect,
    api: &'a Api,
}

impl Api {
    pub(super) fn new(forge: &Forge, dialect: &'static dyn Dialect) -> Result<Self> {
        let (token, root) = (Token::find(forge)?, dialect.root(forge));
        let root: Uri = root.parse().cannot("read the forge's URL")?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.cannot("start the runtime")?;
        let _within = runtime.enter();

        let (mut tcp, tls) = (HttpConnector::new(), trust_the_hosts_roots()?.config().clone());
        tcp.enforce_http(false);
        tcp.set_connect_timeout(Some(TO_CONNECT));
        // Without TLS, a proxy would see the token.
        let proxy =
            Matcher::from_env().intercept(&root).filter(|_| root.scheme_str() == Some("https"));
        let crab = match proxy {
            Some(proxy) => {
                let tunnel = Tunnel::new(proxy.uri().clone(), tcp);
                let tunnel =
                    proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
                over(HttpsConnector::from((tunnel, tls)))
            }
            None => over(HttpsConnector::from((tcp, tls))),
        };
        Ok(Self { token, dialect, root, crab, runtime })
    }

    pub fn repository<'a>(&'a self, name: &'a str) -> Repository<'a> {
        Repository { name, dialect: self.dialect, api: self }
    }

    /// `target` is a path with its query. A repository that was renamed answers with a redirect.
    fn request(
        &self,
        method: &Method,
        target: &str,
        body: Option<&Value>,
    ) -> Attempt<Response<Vec<u8>>> {
        let mut target = target.to_owned();
        for _ in 0..=MOST_REDIRECTS {
            let exchange = async {
                tokio::time::timeout(PATIENCE, self.exchange(method, &target, body)).await
            };
            let reply = self.runtime.block_on(exchange).map_err(|late| Failure::lost(&late))??;
            if reply.status().is_success() {
                return Ok(reply);
            }
            let to = reply.headers().get(LOCATION).and_then(|it| Uri::try_from(it.as_bytes()).ok());
            let is_here = |to: &Uri| {
                to.authority().is_none()
                    || (to.scheme(), to.authority()) == (self.root.scheme(), self.root.authority())
            };
            let Some(to) = to.filter(is_here).as_ref().and_then(target_of) else { break };
            target = to;
        }
        Err(Failure::Final(Code::Conflict.error(
            format_args!("{} redirects to another host, or in a circle", self.root),
            "the token goes to no other host: give `--forge` and `--repo` the forge's present URL",
        )))
    }

    async fn exchange(
        &self,
        method: &Method,
        target: &str,
        body: Option<&Value>,
    ) -> Attempt<Response<Vec<u8>>> {
        let lost = |error: octocrab::Error| match error {
            octocrab::Error::GitHub { source, .. } => Failure::from(*source),
            other => Failure::lost(&other),
        };
        let url = hyper::http::uri::Builder::from(self.root.clone()).path_and_query(target).build();
        let request = Request::builder()
            .method(method)
            .uri(url.map_err(|error| Failure::lost(&error))?)
            .header(AUTHORIZATION, &self.token.header)
            .header(ACCEPT, "application/vnd.github+json, application/json")
            .header("x-github-api-version", "2022-11-28")
            .header(USER_AGENT, concat!("leasehold/", env!("CARGO_PKG_VERSION")));
        let request = self.crab.build_request(request, body).map_err(lost)?;
        let mut reply = self.crab.execute(request).await.map_err(lost)?;
        if !reply.status().is_redirection() {
            reply = octocrab::map_github_error(reply).await.map_err(lost)?;
        }
        let (head, body) = reply.into_parts();
        let body = Limited::new(body, MAX_REPLY).collect().await;
        Ok(Response::from_parts(
            head,
            body.map_err(|error| Failure::lost(&*error))?.to_bytes().into(),
        ))
    }
}

impl Repository<'_> {
    pub fn get<T: DeserializeOwned>(self, path: &str) -> Attempt<T> {
        parse(self.api.request(&Method::GET, &self.target(path), None)?.body())
    }

    /// `None` if it is not there.
    pub fn find<T: DeserializeOwned>(self, path: &str) -> Attempt<Option<T>> {
        match self.get(path) {
            Err(Failure::Refused(StatusCode::NOT_FOUND, _)) => Ok(None),
            found => found.map(Some),
        }
    }

    pub fn create<T: DeserializeOwned>(self, path: &str, body: &Value) -> Attempt<T> {
        parse(self.api.request(&Method::POST, &self.target(path), Some(body))?.body())
    }

    pub fn change(self, method: &Method, path: &str, body: &Value) -> Attempt<()> {
        self.api.request(method, &self.target(path), Some(body)).map(drop)
    }

    /// Every page of a list, which is the whole reply or is at the JSON pointer `within`.
    pub fn list<T: DeserializeOwned>(self, path: &str, within: &str) -> Attempt<Vec<T>> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let first = format!("{}{joint}{}", self.target(path), self.dialect.page_size());
        let (mut all, mut target) = (Vec::new(), first.clone());
        for page in 1..=MOST_PAGES {
            let reply = self.api.request(&Method::GET, &target, None)?;
            let items = parse::<Value>(reply.body())?.pointer_mut(within).map(Value::take);
            let items: Option<Vec<T>> = serde_json::from_value(items.into()).map_err(malformed)?;
            let Some(items) = items.filter(|items| !items.is_empty()) else { return Ok(all) };
            all.extend(items);
            // Some of Gitea's lists have a count, and no links.
            let total =
                reply.headers().get("x-total-count").and_then(|it| it.to_str().ok()?.parse().ok());
            let counted = (Some(all.len()) < total).then(|| format!("{first}&page={}", page + 1));
            let Some(next) = next_link(reply.headers()).or(counted) else { return Ok(all) };
            target = next;
        }
        Err(Failure::Final(Code::Limit.error(
            format_args!("{} lists more than {MOST_PAGES} pages of {path}", self.name),
            "do this one on the forge",
        )))
    }

    fn target(self, path: &str) -> String {
        format!("{}/repos/{}/{path}", self.api.root.path().trim_end_matches('/'), self.name)
    }
}

fn over(connector: impl Connect + Clone + Send + Sync + 'static) -> Octocrab {
    let client = Client::builder(TokioExecutor::new()).build(connector);
    let Ok(crab) =
        OctocrabBuilder::new_empty().with_service(client).with_auth(AuthState::None).build();
    crab
}

/// Without its host: behind a proxy, a forge may know itself by another name.
fn next_link(headers: &HeaderMap) -> Option<String> {
    let links = headers.get(LINK)?.to_str().ok()?.split('<').filter_map(|it| it.split_once('>'));
    let (url, _) = links.into_iter().find(|(_, about)| about.contains(r#"rel="next""#))?;
    target_of(&url.parse().ok()?)
}

fn target_of(url: &Uri) -> Option<String> {
    url.path_and_query().map(ToString::to_string).filter(|target| target.starts_with('/'))
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Attempt<T> {
    serde_json::from_slice(body).map_err(malformed)
}

fn malformed(cause: serde_json::Error) -> Failure {
    Failure::Lost(format!("its reply is not the one of this kind of forge: {cause}"))
}
