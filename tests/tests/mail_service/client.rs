//! A client that survives its own death. For mail N it keeps `N.job`, `N.snapshot` and `N.result`.
//!
//! The key is generated, so only the snapshot stands between a restart and a second mail.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, thread};

use redrive_ureq::{Client, Policy, Safety, Save, Snapshot};

use crate::process::mail;

/// Takes up the unfinished jobs in `dir`, then each one whose number comes on standard input.
pub(crate) fn run(dir: &Path, url: &str) {
    // Every kill uses up a retry of each call that is on its way.
    let policy = Policy::DEFAULT.retries(1000).max_delay(Duration::from_millis(300)).budget(false);
    let client = Client::new(ureq::Agent::config_builder().proxy(None).build(), policy);
    let number = |name: String| name.strip_suffix(".job")?.parse().ok();
    let names =
        fs::read_dir(dir).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let old: Vec<u64> = names.filter_map(number).collect();
    let new = io::stdin().lines().map(|line| line.unwrap().parse().unwrap());
    for number in old.iter().copied().chain(new.filter(|number| !old.contains(number))) {
        let (client, job, url) = (client.clone(), dir.join(number.to_string()), url.to_owned());
        if !job.with_extension("result").exists() {
            thread::spawn(move || send(&client, &url, number, job));
        }
    }
}

fn send(client: &Client, url: &str, number: u64, job: PathBuf) {
    let file = job.with_extension("snapshot");
    let mut request = http::Request::post(format!("{url}/v1/send"))
        .header("authorization", "Bearer ada")
        .extension(Safety::Keyed);
    if let Ok(json) = fs::read(&file) {
        request = request.extension(serde_json::from_slice::<Snapshot>(&json).unwrap());
    }
    let request = request.extension(Save::new(move |snapshot| {
        replace(&file, &serde_json::to_string(snapshot)?)?;
        println!("saved {number}");
        Ok(())
    }));
    let result = match client.send(request.body(mail(number)).unwrap()) {
        Ok(response) => {
            let answer: serde_json::Value = serde_json::from_slice(response.body()).unwrap();
            answer["message_id"].as_str().unwrap().to_owned()
        }
        Err(error) => error.to_string(),
    };
    replace(&job.with_extension("result"), &result).unwrap();
}

/// A kill leaves the old content or the new. To survive a power cut it would also have to sync.
fn replace(file: &Path, content: &str) -> io::Result<()> {
    let draft = file.with_extension("draft");
    fs::write(&draft, content)?;
    fs::rename(draft, file)
}
