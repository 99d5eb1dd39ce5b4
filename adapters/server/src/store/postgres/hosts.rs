//! Finds the host that takes writes.
//!
//! tokio-postgres tries a URL's hosts in order, but waits for ever on one that accepts the
//! connection and then says nothing. So each host gets a configuration and a time limit of its own.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use tokio_postgres::{Client, Config, Error};

use super::line::failed;
use crate::store::StoreError;

/// For each address of a host, unless the URL has a `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// What a host gets beyond that, for TLS and to log in.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(3);

/// Makes a connection, and spawns the task that drives it.
type Connect = dyn Fn(Config) -> BoxFuture<'static, Result<Connection, Error>> + Send + Sync;

pub(super) struct Hosts {
    configs: Vec<Config>,
    connect: Box<Connect>,
    /// The host that answered last, which is tried first.
    latest: AtomicUsize,
}

pub(super) struct Connection {
    pub(super) client: Client,
    pub(super) task: AbortHandle,
}

/// The task would wait for the replies of a server that has hung.
impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Hosts {
    pub(super) fn new(url: &str, connect: Box<Connect>) -> Result<Self, StoreError> {
        let all: Config = url.parse().map_err(failed)?;
        let (names, addresses) = (all.get_hosts().len(), all.get_hostaddrs().len());
        let count = names.max(addresses);
        let pair_up = [names, addresses].iter().all(|given| [0, count].contains(given))
            && [0, 1, count].contains(&all.get_ports().len());
        if count == 0 || !pair_up {
            let why =
                "Postgres: the URL has no host, or its hosts, addresses and ports do not pair up";
            return Err(StoreError::new(why));
        }
        let configs = (0..count).map(|index| one_host(&all, index)).collect();
        Ok(Self { configs, connect, latest: AtomicUsize::new(0) })
    }

    pub(super) async fn connect(&self) -> Result<Connection, StoreError> {
        let hosts = self.configs.iter().enumerate().cycle();
        let mut errors = Vec::new();
        for (index, config) in hosts.skip(self.latest.load(Relaxed)).take(self.configs.len()) {
            let limit = *config.get_connect_timeout().unwrap_or(&CONNECT_TIMEOUT) + LOGIN_TIMEOUT;
            let error = match timeout(limit, (self.connect)(config.clone())).await {
                Ok(Ok(connection)) => {
                    self.latest.store(index, Relaxed);
                    return Ok(connection);
                }
                Ok(Err(error)) => failed(error).cause.to_string(),
                Err(_) => format!("Postgres: no answer within {limit:?}"),
            };
            errors.push(format!("{error} (host {})", index + 1));
        }
        Err(StoreError::new(errors.join("; ")))
    }
}

/// A `Config` cannot give up a host, so this copies every other setting.
fn one_host(all: &Config, index: usize) -> Config {
    let mut one = Config::new();
    match all.get_hosts().get(index) {
        Some(Host::Tcp(name)) => _ = one.host(name),
        #[cfg(unix)]
        Some(Host::Unix(path)) => _ = one.host_path(path),
        None => {}
    }
    macro_rules! copy {
        ($($setter:ident: $value:expr,)*) => {$(
            if let Some(value) = $value {
                one.$setter(value);
            }
        )*};
    }
    copy! {
        hostaddr: all.get_hostaddrs().get(index).copied(),
        port: all.get_ports().get(index).or(all.get_ports().first()).copied(),
        user: all.get_user(),
        password: all.get_password(),
        dbname: all.get_dbname(),
        options: all.get_options(),
        application_name: all.get_application_name(),
        tcp_user_timeout: all.get_tcp_user_timeout().copied(),
        keepalives_interval: all.get_keepalives_interval(),
        keepalives_retries: all.get_keepalives_retries(),
    }
    one.ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .keepalives(all.get_keepalives())
        .keepalives_idle(all.get_keepalives_idle())
        .load_balance_hosts(all.get_load_balance_hosts())
        .connect_timeout(*all.get_connect_timeout().unwrap_or(&CONNECT_TIMEOUT))
        .target_session_attrs(TargetSessionAttrs::ReadWrite);
    one
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_keeps_every_setting_of_its_url() {
        let settings = "user=u password=p dbname=d options=o application_name=n sslmode=require \
            sslnegotiation=direct channel_binding=require connect_timeout=7 tcp_user_timeout=8 \
            keepalives=0 keepalives_idle=9 keepalives_interval=10 keepalives_retries=11 \
            load_balance_hosts=random target_session_attrs=read-write";
        let config = |hosts| format!("{hosts} {settings}").parse::<Config>().unwrap();
        let both = config("host=a,b hostaddr=127.0.0.1,127.0.0.2 port=1,2");
        assert_eq!(one_host(&both, 1), config("host=b hostaddr=127.0.0.2 port=2"));
        assert_eq!(one_host(&config("host=a,b port=1"), 1), config("host=b port=1"));
    }
}
