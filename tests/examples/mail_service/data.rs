//! The data folder: a lock, the keys and the outbox.
//!
//! Each database is checked against what the other holds. Neither holds anything before both
//! exist, so a kill during the first start leaves nothing to refuse.

use std::fs::{DirBuilder, File};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use redrive::UnixTime;
use redrive_server::Ledger;
use redrive_server::ledger::{Rules, Slot};
use redrive_server::store::{SqliteStore, Store};

use super::Result;
use super::outbox::{self, Outbox};

const KEYS: &str = "keys.db";
const ADVICE: &str = "restore both with their -wal files, or start with an empty folder";
// Accepting takes milliseconds and the outbox fences a late run, so the lease can be short, and a
// client's retry gets through soon after a crash.
const RULES: Rules = Rules { lease: Duration::from_secs(2), ..Rules::DEFAULT };
/// A key is reserved a little before its message is stored, and so may expire that much earlier.
const SURELY_LIVE: Duration = RULES.key_lifetime.saturating_sub(Duration::from_secs(60));

pub(super) struct Data {
    pub(super) ledger: Ledger,
    pub(super) outbox: Outbox,
    /// Two processes that drove one message could take it to two providers.
    pub(super) lock: File,
}

impl Data {
    pub(super) async fn open(dir: &Path) -> Result<Self> {
        private_folder(dir)?;
        let lock = private_file(&dir.join("lock"))?;
        lock.try_lock().map_err(|_| "another mail_service is using this folder")?;

        let store = SqliteStore::open(dir.join(KEYS))?;
        let outbox = Outbox::open(dir)?;
        if !outbox.is_set_up().await? {
            if store.held().await? > 0 {
                let file = outbox::FILE;
                let loss = "so accepted messages would be lost";
                return Err(format!(
                    "{file} is missing or empty and {KEYS} is not, {loss}; {ADVICE}"
                )
                .into());
            }
            outbox.set_up().await?;
        }

        let ledger = Ledger::new(store).rules(RULES);
        let since = UnixTime::from(SystemTime::now() - SURELY_LIVE);
        if let Some((id, account, key)) = outbox.latest(since).await? {
            let record = ledger.inspect(Slot::item(&account, &key.parse()?)).await?;
            if record.is_none_or(|record| record.claim.ticket.to_string() != id) {
                let file = outbox::FILE;
                let harm = "so a resent message would go out twice";
                return Err(format!(
                    "{KEYS} is missing, empty or older than {file}, {harm}; {ADVICE}"
                )
                .into());
            }
        }
        Ok(Self { ledger, outbox, lock })
    }
}

pub(super) fn private_folder(path: &Path) -> io::Result<()> {
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(path)
}

/// Opens a file as it is, or creates it for its owner's eyes only.
pub(super) fn private_file(path: &Path) -> io::Result<File> {
    let mut file = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    file.write(true).create(true).truncate(false).open(path)
}
