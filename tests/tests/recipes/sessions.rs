//! A reconnect loop whose server ends each session after 30 s.

use std::io;
use std::time::Duration;

use redrive_tokio::{Policy, ReconnectOptions, reconnect};

/// Sessions that last 20 s count as healthy, so the usual end of one does not lengthen the waits.
/// `serve` returns when the server has ended its session.
async fn stay_connected<C>(
    connect: impl AsyncFn() -> io::Result<C>,
    serve: impl AsyncFn(C) -> io::Result<()>,
) -> io::Result<()> {
    let options = ReconnectOptions::new(Policy::RECONNECT).healthy_after(Duration::from_secs(20));
    // `Ok` would end the loop.
    let session =
        async |connection| serve(connection).await.and(Err(io::ErrorKind::UnexpectedEof.into()));
    reconnect(options, || connect(), session, |_| true).await
}

#[tokio::test(start_paused = true)]
async fn it_is_connected_nearly_all_the_time_and_still_backs_off_from_a_server_that_hangs_up_at_once()
 {
    async fn sessions_in_an_hour(each: u64) -> u32 {
        let count = std::cell::Cell::new(0);
        let serve = async |()| {
            count.set(count.get() + 1);
            tokio::time::sleep(Duration::from_secs(each)).await;
            Ok(())
        };
        let hour =
            tokio::time::timeout(Duration::from_secs(3600), stay_connected(async || Ok(()), serve));
        hour.await.unwrap_err();
        count.get()
    }
    assert!(sessions_in_an_hour(30).await >= 118);
    assert!(sessions_in_an_hour(0).await < 100);
}
