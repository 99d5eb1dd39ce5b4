//! Calls that `node.mjs` makes through redrive. Each gives a line that says how it ended.

use std::time::Duration;

use redrive_reqwest::{Client, Options, Policy, RetryMiddleware, Safety, retry};
use wasm_bindgen::prelude::wasm_bindgen;

/// `how` is `keyed`, `form`, `brief`, `patient` or empty.
#[wasm_bindgen]
pub async fn send(method: String, url: String, how: String) -> String {
    let policy = match how.as_str() {
        "brief" => Policy::DEFAULT.attempt_timeout(Duration::from_secs(2)),
        "patient" => Policy::DEFAULT.no_attempt_timeout(),
        _ => Policy::DEFAULT,
    };
    let client = Client::new(reqwest::Client::builder(), policy).unwrap();
    let request = client.reqwest().request(method.parse().unwrap(), url);
    let sending = match how.as_str() {
        "keyed" => client.send(request.body("order")).with(Safety::Keyed),
        "form" => client.send(request.multipart(reqwest::multipart::Form::new().text("a", "b"))),
        _ => client.send(request),
    };
    let (met, report) = match sending.reported().await {
        Ok((response, report)) => {
            let status = response.status().as_u16();
            (format!("{status} {}", response.text().await.unwrap()), report)
        }
        Err(error) => ("error".into(), error.report().clone()),
    };
    format!("{met}, {}, {}", report.attempts(), report.effect().as_str())
}

#[wasm_bindgen]
pub async fn through_middleware(url: String) -> String {
    let builder = reqwest_middleware::ClientBuilder::new(reqwest::Client::new());
    let client = builder.with(RetryMiddleware::default()).build();
    client.get(url).send().await.unwrap().text().await.unwrap()
}

#[wasm_bindgen]
pub async fn function_that_fetches(url: String) -> String {
    let fetch = async |_| reqwest::get(&url).await?.error_for_status()?.text().await;
    retry(Safety::Read, fetch).await.unwrap()
}

#[wasm_bindgen]
pub async fn function_that_hangs() -> String {
    let options = Options::new(Safety::Once).deadline(Duration::from_millis(50));
    let hang = |_| std::future::pending::<Result<(), String>>();
    retry(options, hang).await.unwrap_err().to_string()
}
