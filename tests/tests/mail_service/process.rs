//! Child processes. Each is the calling test again, told its part by a variable.

use std::io::{BufRead, BufReader, Lines, Read};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use serde_json::Value;

const PART: &str = "MAIL_SERVICE_PART";

/// A child that is killed, as by `kill -9`, when this is dropped.
pub(crate) struct Process(pub(crate) Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Process {
    pub(crate) fn start(part: &[&str]) -> (Self, Lines<BufReader<ChildStdout>>) {
        let mut child = Command::new(env::current_exe().unwrap())
            .args([
                thread::current().name().unwrap(),
                "--exact",
                "--include-ignored",
                "--nocapture",
            ])
            .env(PART, part.join("\n"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        (Self(child), lines)
    }
}

/// Every test begins with this. In a child it never returns.
pub(crate) fn play_part() {
    let Ok(part) = env::var(PART) else { return };
    let mut words = part.lines().map(String::from);
    if words.next().unwrap() == "client" {
        crate::client::run(Path::new(&words.next().unwrap()), &words.next().unwrap());
    } else {
        // The pipe closes if the test dies without killing this process.
        thread::spawn(|| std::process::exit(std::io::stdin().read(&mut [0]).map_or(1, |_| 0)));
        let served = tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(crate::service::serve(words.collect()));
        println!("failed: {}", served.unwrap_err());
    }
    std::process::exit(0);
}

pub(crate) struct Service {
    _process: Process,
    pub(crate) url: String,
}

impl Service {
    pub(crate) fn start(dir: &Path, options: &[&str]) -> Result<Self, String> {
        let part = [&["service", "--data", dir.to_str().unwrap()], options].concat();
        let (process, lines) = Process::start(&part);
        for line in lines.map(Result::unwrap) {
            if let Some((_, url)) = line.split_once("listening on ") {
                return Ok(Self { _process: process, url: url.into() });
            } else if let Some((_, error)) = line.split_once("failed: ") {
                return Err(error.into());
            }
        }
        panic!("the service ended without a word");
    }

    /// The status of one of the account `ada`'s messages.
    pub(crate) fn message(&self, id: &str) -> Value {
        let (status, report) =
            ask(&self.url, &format!("GET /v1/messages/{id}"), "ada", None, "").unwrap();
        assert_eq!(status, 200, "message {id} was lost");
        report
    }
}

/// One attempt, with no retries.
pub(crate) fn ask(
    url: &str,
    line: &str,
    token: &str,
    key: Option<&str>,
    body: &str,
) -> Result<(u16, Value), ureq::Error> {
    let (method, path) = line.split_once(' ').unwrap();
    let request = http::Request::builder().method(method).uri(format!("{url}{path}"));
    let mut request = request.header("authorization", format!("Bearer {token}"));
    if let Some(key) = key {
        request = request.header("idempotency-key", key);
    }
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
    let agent = config.timeout_global(Some(Duration::from_secs(60))).build().new_agent();
    let mut response = agent.run(request.body(body).unwrap())?;
    let json = serde_json::from_slice(&response.body_mut().read_to_vec()?).unwrap();
    Ok((response.status().as_u16(), json))
}

pub(crate) fn mail(number: u64) -> String {
    format!(r#"{{"template_id": "welcome", "template_params": {{"number": {number}}}}}"#)
}

#[track_caller]
pub(crate) fn until<T>(mut look: impl FnMut() -> Option<T>) -> T {
    for _ in 0..12_000 {
        if let Some(found) = look() {
            return found;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("waited two minutes in vain");
}
