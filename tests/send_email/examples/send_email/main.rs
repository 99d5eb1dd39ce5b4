//! Sends a mail through a local API that fails three times, and counts what was really delivered.

mod api;

use std::fmt::Display;
use std::time::Instant;

use api::{Api, Fault};
use redrive_ureq::{BoxError, Client, Effect, Policy, Report, Retry, Safety, http::Request, ureq};

fn main() -> Result<(), BoxError> {
    let mail = r#"{"to": "zoe@example.com", "subject": "Your receipt"}"#;

    println!("A send with a key. The API answers 503, loses an answer, then asks for a wait.");
    let api = Api::start(&[Fault::Unavailable, Fault::LostAnswer, Fault::Throttled])?;
    let report = call(Request::post(api.url("/v1/send")).extension(Safety::Keyed).body(mail)?);
    println!("Mails that the server delivered: {}\n", api.applied());
    assert_eq!((report.effect(), api.applied()), (Effect::Applied, 1));

    for (fault, what) in
        [(Fault::Unavailable, "answers 503"), (Fault::LostAnswer, "loses its answer")]
    {
        println!("A create with no key. The API {what}.");
        let api = Api::start(&[fault])?;
        let report = call(Request::post(api.url("/v1/drafts")).body(mail)?);
        println!("Drafts that the server created: {}\n", api.applied());
        assert_eq!((report.effect(), report.attempts()), (Effect::Unknown, 1));
    }
    println!("The caller cannot tell those two apart, so redrive sends neither again.");
    Ok(())
}

/// Makes one call and prints its timeline.
fn call(request: Request<&'static str>) -> Report {
    let began = Instant::now();
    let say = move |what: &dyn Display| {
        println!("  {:>5.2} s  {what}", began.elapsed().as_secs_f64());
    };
    let retry = Retry::new(Policy::DEFAULT).on_retry(move |event| say(event));
    let client = Client::new(ureq::Agent::config_builder().proxy(None).build(), retry);
    let report = match client.send(request) {
        Ok(response) => response.extensions().get::<Report>().expect("redrive adds one").clone(),
        Err(error) => error.report().clone(),
    };
    say(&report);
    report
}
