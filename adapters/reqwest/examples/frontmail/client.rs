//! The API's operations. The preset holds every retry rule, so none is written here.

use std::fmt;

use redrive_reqwest::{BoxError, Client, Effect, Error, Key, Policy, Report, generate_key};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::guards::Guards;

const MAX_BATCH: usize = 100;

#[derive(Clone, Serialize)]
pub(crate) struct Message {
    template_id: String,
    template_params: Map<String, Value>,
}

impl Message {
    pub(crate) fn new(template_id: &str) -> Self {
        Self { template_id: template_id.into(), template_params: Map::new() }
    }

    pub(crate) fn param(mut self, name: &str, value: &str) -> Self {
        self.template_params.insert(name.into(), value.into());
        self
    }

    pub(crate) fn text(&self, param: &str) -> Option<&str> {
        self.template_params.get(param)?.as_str()
    }
}

/// The settings of one send.
pub(crate) struct Sending {
    /// The caller's own key. Without one, a key is generated.
    pub(crate) key: Option<Key>,
    pub(crate) retry: bool,
}

impl Default for Sending {
    fn default() -> Self {
        Self { key: None, retry: true }
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Accepted {
    pub(crate) message_id: String,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Status {
    pub(crate) status: String,
}

/// Every failure says what it may have done, and under which key.
#[derive(Debug)]
pub(crate) enum Failed {
    /// A guard refused it, or no response came.
    Call(Error),
    /// The API refused it, or its answer could not be read.
    Api { status: StatusCode, code: Option<String>, report: Box<Report> },
}

impl Failed {
    pub(crate) fn report(&self) -> &Report {
        match self {
            Self::Call(error) => error.report(),
            Self::Api { report, .. } => report,
        }
    }
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call(error) => error.fmt(f),
            Self::Api { status, code: Some(code), report } => {
                write!(f, "{status} {code:?}: {report}")
            }
            Self::Api { status, report, .. } => {
                write!(f, "{status} with an unreadable body: {report}")
            }
        }
    }
}

impl std::error::Error for Failed {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let Self::Call(error) = self else { return None };
        error.source()
    }
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self::Call(error)
    }
}

pub(crate) struct Frontmail {
    client: Client,
    origin: Url,
    guards: Guards,
}

impl Frontmail {
    pub(crate) fn new(origin: &str, token: &str, guards: Guards) -> anyhow::Result<Self> {
        let origin: Url = origin.parse()?;
        anyhow::ensure!(
            origin.has_host() && origin.path() == "/",
            "the URL must be only an origin"
        );
        let mut token = HeaderValue::try_from(format!("Bearer {token}"))?;
        token.set_sensitive(true);
        let builder = reqwest::Client::builder()
            .default_headers([(AUTHORIZATION, token)].into_iter().collect());
        Ok(Self { client: Client::new(builder, Policy::FRONTMAIL)?, origin, guards })
    }

    pub(crate) async fn send(&self, message: &Message, how: Sending) -> Result<Accepted, Failed> {
        self.post("send", std::slice::from_ref(message), json!(message), how).await
    }

    /// Each message's key is derived from the batch's, so the same batch key gives the same ones.
    pub(crate) async fn send_batch(
        &self,
        messages: &[Message],
        mut how: Sending,
    ) -> Result<Value, Failed> {
        if !(1..=MAX_BATCH).contains(&messages.len()) {
            Err(Error::rejected(format!("a batch holds 1 to {MAX_BATCH} messages")))?;
        }
        let key = how.key.get_or_insert_with(generate_key);
        let keyed = messages.iter().enumerate().map(|(index, message)| {
            let mut message = json!(message);
            message["idempotency_key"] = key.item(index)?.as_str().into();
            Ok(message)
        });
        let keyed = keyed.collect::<Result<Vec<_>, BoxError>>().map_err(Error::rejected)?;
        self.post("send-batch", messages, json!({ "messages": keyed }), how).await
    }

    pub(crate) async fn status(&self, message_id: &str) -> Result<Status, Failed> {
        let request = self.client.reqwest().get(self.url(&["messages", message_id]));
        read(self.client.send(request).await?).await
    }

    async fn post<T: DeserializeOwned>(
        &self,
        operation: &str,
        messages: &[Message],
        body: Value,
        how: Sending,
    ) -> Result<T, Failed> {
        let turn = self.guards.check(messages)?;
        let mut call =
            self.client.send(self.client.reqwest().post(self.url(&[operation])).json(&body));
        if let Some(key) = how.key {
            call = call.with(key);
        }
        if !how.retry {
            call = call.with(Policy::FRONTMAIL.retries(0));
        }
        let result = async { read(call.await?).await }.await;
        turn.end(!matches!(&result, Err(failed) if failed.report().effect() == Effect::NotApplied));
        result
    }

    /// Each segment is escaped, so an id cannot reach another path.
    fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.origin.clone();
        url.path_segments_mut().expect("it has a host").clear().push("v1").extend(segments);
        url
    }
}

async fn read<T: DeserializeOwned>(mut response: Response) -> Result<T, Failed> {
    let status = response.status();
    let report = Box::new(response.extensions_mut().remove::<Report>().expect("redrive adds one"));
    let body: Value = response.json().await.unwrap_or_default();
    let code = body["error"]["code"].as_str().map(Into::into);
    let parsed = serde_json::from_value(body).ok().filter(|_| status.is_success());
    parsed.ok_or(Failed::Api { status, code, report })
}
