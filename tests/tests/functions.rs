//! Plain functions, under a paused clock.

use std::cell::Cell;
use std::convert::Infallible;
use std::fmt::{Debug, Display};
use std::future::{pending, ready};
use std::io::{self, ErrorKind};
use std::time::Duration;

use redrive::Effect::{NotApplied, Unknown};
use redrive::{Key, Millis, Outcome, Policy, Reason, Safety, TimeLimit};
use redrive_tokio::{
    BoxError, Breaker, Driver, Error, Options, Retry, Scope, retry, retry_if, retry_with,
};
use tokio::time::sleep;

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Fails a number of times, and needs `&mut` for that.
struct Connection {
    failures: u32,
}

impl Connection {
    async fn retried(&mut self) -> Result<usize, redrive_tokio::Error<io::Error>> {
        retry_with(Safety::Read, self, async |this, _| this.query("").await, |_| true).await
    }

    async fn query(&mut self, text: &str) -> io::Result<usize> {
        tokio::task::yield_now().await;
        self.failures = match self.failures.checked_sub(1) {
            Some(left) => left,
            None => return Ok(text.len()),
        };
        Err(ErrorKind::ConnectionReset.into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_closure_borrows_its_state_and_the_call_can_be_spawned() {
    async fn count(driver: &Driver, connection: &mut Connection, text: &str) -> io::Result<usize> {
        let first =
            retry_with(Safety::Read, connection, async |c, _| c.query(text).await, |_| true)
                .await?;
        let keyed = driver.run_with(
            Safety::Keyed,
            connection,
            async |c, attempt| c.query(attempt.key().unwrap()).await,
            |e| e.kind() != ErrorKind::NotFound,
        );
        Ok(first + keyed.await?)
    }
    let task = tokio::spawn(async {
        let (mut connection, text) = (Connection { failures: 2 }, String::from("select"));
        let inline =
            retry_with(Safety::Read, &mut connection, async |c, _| c.query(&text).await, |_| true)
                .await?;
        count(&Driver::default(), &mut connection, &text).await.map(|count| inline + count)
    });
    assert_eq!(task.await.unwrap().unwrap(), 6 + 6 + 36);
}

#[tokio::test(start_paused = true)]
async fn the_error_comes_back_as_its_own_type_with_the_key_beside_it() {
    let mut keys = Vec::new();
    let error = retry(Safety::Keyed, |attempt| {
        keys.push(attempt.key().map(|key| Key::new(key).unwrap()));
        ready("x".parse::<u8>())
    });
    let error = error.await.unwrap_err();
    assert!(error.key().is_some() && keys == vec![error.key(); 7]);
    assert_eq!(error.into_last_error(), "x".parse::<u8>().err());
}

#[tokio::test(start_paused = true)]
async fn any_error_converts_with_a_question_mark() {
    async fn check<E: std::fmt::Debug + std::fmt::Display + Send + Sync + 'static>(
        error: fn() -> E,
    ) {
        let call = || retry(Safety::Once, move |_| ready(Err::<(), _>(error())));
        let into_anyhow = async { anyhow::Ok(call().await?) };
        let into_box = async { Ok::<_, redrive_tokio::BoxError>(call().await?) };
        assert!(into_anyhow.await.unwrap_err().to_string().contains("disk full"));
        assert!(into_box.await.unwrap_err().source().unwrap().to_string().contains("disk full"));
    }
    check(|| io::Error::other("disk full")).await;
    check(|| anyhow::anyhow!("disk full").context("saving")).await;
    check(|| redrive_tokio::BoxError::from("disk full")).await;
    check(|| "disk full").await;
    let missing = retry(Safety::Once, |_| ready(Err::<(), io::Error>(ErrorKind::NotFound.into())));
    assert_eq!(io::Error::from(missing.await.unwrap_err()).kind(), ErrorKind::NotFound);
}

#[tokio::test(start_paused = true)]
async fn a_classifier_gives_the_verdict_the_effect_and_the_hint() {
    let once = async |outcome: Outcome| {
        let error =
            retry_if(Safety::Once, |_| ready(Err::<(), _>("no")), |_| outcome).await.unwrap_err();
        (error.attempts(), error.effect(), error.reason())
    };
    assert_eq!(once(true.into()).await, (1, Unknown, Reason::UnsafeToRepeat));
    assert_eq!(once(false.into()).await, (1, Unknown, Reason::NotRetryable));
    assert_eq!(
        once(Outcome::transient(NotApplied)).await,
        (7, NotApplied, Reason::AttemptsExhausted)
    );
    assert_eq!(
        once(Outcome::THROTTLED.with_hint(secs(61))).await,
        (1, NotApplied, Reason::HintTooLong)
    );
    assert_eq!(once(Outcome::REJECTED).await, (0, NotApplied, Reason::Rejected));
    assert_eq!(once(Outcome::SUCCESS).await.2, Reason::NotRetryable);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_a_case_of_its_own_that_still_holds_the_last_error() {
    let function = async |attempt: redrive_tokio::Attempt| match attempt.number() {
        1 => Err::<(), _>("refused"),
        _ => pending().await,
    };
    let options = Options::new(Safety::Read).policy(Policy::DEFAULT.attempt_timeout(secs(5)));
    let error = retry(options, function).await.unwrap_err();
    assert_eq!(
        (error.attempts(), error.reason(), error.last_error()),
        (7, Reason::AttemptsExhausted, Some(&"refused"))
    );
    assert_eq!(error.time_limit(), Some(TimeLimit::AttemptTimeout(Millis(5000))));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_held_back_still_holds_the_last_error() {
    let driver =
        Driver::new(Retry::default().breaker(Breaker::DEFAULT.failures(2).cooldown(secs(600))));
    let error = driver.run(Safety::Read, |_| ready(Err::<(), _>("down"))).await.unwrap_err();
    assert_eq!((error.reason(), error.last_error()), (Reason::Overloaded, Some(&"down")));

    // Another scope is another server.
    let elsewhere = Options::new(Safety::Read).scope(Scope::new("replica"));
    driver.run(elsewhere, |_| ready(Ok::<_, Infallible>(()))).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_future_that_never_yields_its_budget_still_times_out() {
    let spin = async |_| -> Result<(), Infallible> {
        loop {
            tokio::task::coop::consume_budget().await;
        }
    };
    let call = tokio::spawn(retry(Options::new(Safety::Once).deadline(secs(600)), spin));
    tokio::task::yield_now().await;
    tokio::time::advance(secs(601)).await;
    assert_eq!(call.await.unwrap().unwrap_err().reason(), Reason::UnsafeToRepeat);
}

#[tokio::test(start_paused = true)]
async fn one_liners_share_nothing_so_dead_hosts_do_not_starve_a_healthy_one() {
    let mut calls = tokio::task::JoinSet::new();
    for failures in [u32::MAX, u32::MAX, u32::MAX, 3].repeat(50) {
        calls.spawn(async move { Connection { failures }.retried().await.is_ok() });
    }
    assert_eq!(calls.join_all().await.into_iter().filter(|&ok| ok).count(), 50);
}

#[tokio::test(start_paused = true)]
async fn an_inner_failure_ends_the_outer_call_if_that_can_see_it_and_else_is_tried_once_more_each_time()
 {
    async fn runs<E: Debug + Display + 'static>(wrap: impl Fn(Error<String>) -> E) -> u32 {
        let runs = Cell::new(0);
        let inner = |_| ready(Err::<(), _>(runs.replace(runs.get() + 1).to_string()));
        let outer =
            retry(Safety::Read, |_| async { retry(Safety::Read, inner).await.map_err(&wrap) });
        outer.await.unwrap_err();
        runs.get()
    }
    assert_eq!(runs(|error| error).await, 7);
    assert_eq!(runs(BoxError::from).await, 7);
    assert_eq!(runs(|error| io::Error::other(error.boxed())).await, 7);
    assert_eq!(runs(anyhow::Error::from).await, 7 + 6);
    assert_eq!(runs(|error| error.to_string()).await, 7 + 6);
}

#[tokio::test(start_paused = true)]
async fn an_inner_write_in_doubt_is_not_run_again_whatever_becomes_of_its_error() {
    let charges = Cell::new(0);
    let charge = async |ends: bool| {
        charges.set(charges.get() + 1);
        if ends { Err::<(), _>("lost") } else { pending().await }
    };
    for (safety, ends) in [(Safety::Once, true), (Safety::Once, false), (Safety::Keyed, false)] {
        // The write is two calls deep, and either fails or is dropped in flight.
        let middle = |_| async {
            let write = retry_if(safety, |_| charge(ends), |_| false);
            let _ = tokio::time::timeout(secs(1), write).await;
            Err::<(), _>("something else")
        };
        let outer = retry(Safety::Read, |_| async {
            retry(Safety::Read, middle).await.map_err(|_| "other")
        });
        let error = outer.await.unwrap_err();
        assert_eq!((error.reason(), charges.take()), (Reason::UnsafeToRepeat, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_inner_write_that_was_not_applied_leaves_the_outer_call_its_retries() {
    let refused = |_: &&str| Outcome::permanent(NotApplied);
    let write = async |_| retry_if(Safety::Once, |_| ready(Err::<(), _>("no")), refused).await;
    assert_eq!(retry(Safety::Repeatable, write).await.unwrap_err().attempts(), 7);
}

#[tokio::test(start_paused = true)]
async fn an_inner_failure_that_is_ignored_does_not_and_the_retries_add_up() {
    let mut both = (Connection { failures: 100 }, Connection { failures: 2 });
    let function = async |(cache, database): &mut (Connection, Connection), _| {
        cache.retried().await.ok();
        database.query("").await
    };
    retry_with(Safety::Read, &mut both, function, |_| true).await.unwrap();
    assert_eq!(both.0.failures, 100 - 7 - 1 - 1);
}

#[tokio::test(start_paused = true)]
async fn an_inner_call_is_cut_by_a_timeout_that_was_set_and_not_by_the_default() {
    let inner = Driver::new(Policy::DEFAULT.attempt_timeout(secs(100)));
    let slow = async |_| {
        inner
            .run(Safety::Read, async |_| {
                sleep(secs(90)).await;
                Ok::<_, Infallible>(())
            })
            .await
    };
    let began = tokio::time::Instant::now();
    retry(Safety::Read, slow).await.unwrap();
    assert_eq!(began.elapsed(), secs(90));
    let error = Driver::new(Policy::DEFAULT.retries(0).attempt_timeout(secs(5)))
        .run(Safety::Read, slow)
        .await
        .unwrap_err();
    assert_eq!(error.time_limit(), Some(TimeLimit::AttemptTimeout(Millis(5000))));
}

#[test]
fn a_call_takes_at_most_700_bytes() {
    let driver = Driver::default();
    let call = driver.run(Safety::Read, |_| ready(io::Result::Ok(())));
    assert!(size_of_val(&call) <= 700, "{}", size_of_val(&call));
}

#[tokio::test(start_paused = true)]
async fn a_plain_call_gives_back_its_own_error_and_is_never_cut_or_held() {
    let policy = Policy::DEFAULT.retries(2).attempt_timeout(secs(1)).rate(1, secs(3600));
    let retry = Retry::new(policy).breaker(Breaker::DEFAULT.failures(1));
    for _ in 0..20 {
        let slow = |attempt: redrive_tokio::Attempt| async move {
            sleep(secs(5)).await;
            Err::<(), _>(attempt.number())
        };
        assert_eq!(retry.run_plain(sleep, Safety::Read, slow, |_| true).await, Err(3));
    }
    let once = retry.run_plain_blocking(Safety::Once, |at| Err::<(), _>(at.number()), |_| true);
    assert_eq!(once, Err(1));
}

/// The set-up in the manual's guide for backon.
#[tokio::test]
async fn any_closure_can_be_the_sleeper_and_the_waits_can_be_backon_s() {
    let policy = Policy::DEFAULT.retries(8).base_delay(secs(1)).max_delay(secs(60));
    let retry = Retry::new(policy.jitter(redrive::Jitter::None));
    let waits = std::cell::RefCell::new(Vec::new());
    let note = |wait: Duration| {
        waits.borrow_mut().push(wait.as_secs());
        ready(())
    };
    let result = retry.run_plain(note, Safety::Read, |_| ready(Err::<(), _>("no")), |_| true).await;
    assert_eq!((result, waits.take()), (Err("no"), vec![1, 2, 4, 8, 16, 32, 60, 60]));
}
