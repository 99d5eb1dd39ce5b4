//! Loops that the caller owns, connections that live for ever, and executors other than tokio.

use std::future::{pending, ready};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use redrive::{Effect, Jitter, Millis, Outcome, Policy, Reason, Safety, TimeLimit};
use redrive_std::adapter::Timer;
use redrive_tokio::{Cancel, ReconnectOptions, Retry, Steps, reconnect};
use tokio::time::{sleep, timeout};

const STEADY: Policy = Policy::DEFAULT.jitter(Jitter::None);
const QUICK: Policy = Policy::DEFAULT.base_delay(Duration::from_millis(1));
const HOUR: Duration = secs(3600);

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn kicked<V>() -> io::Result<V> {
    Err(ErrorKind::ConnectionReset.into())
}

/// Settings with no jitter, and the waits that their hook is told of, in milliseconds.
fn watched() -> (ReconnectOptions, Arc<Mutex<Vec<u128>>>) {
    let waits = Arc::<Mutex<Vec<_>>>::default();
    let told = Arc::clone(&waits);
    let retry = Retry::new(Policy::RECONNECT.jitter(Jitter::None));
    (retry.on_retry(move |event| told.lock().unwrap().push(event.wait.as_millis())).into(), waits)
}

#[test]
fn steps_give_the_backoff_or_the_hint_until_no_retry_is_left() {
    let mut steps = Steps::new(&STEADY.retries(2), Safety::Read);
    assert_eq!((steps.attempt(), steps.timeout()), (1, Millis::MAX.into()));
    assert_eq!(steps.failed(true), Ok(Duration::from_millis(300)));
    let hinted = steps.failed(Outcome::THROTTLED.with_hint(secs(10))).unwrap();
    assert!((secs(10)..=secs(11)).contains(&hinted));
    for _ in 0..2 {
        let failure = steps.failed(true).unwrap_err();
        assert_eq!((failure.reason(), failure.attempts()), (Reason::AttemptsExhausted, 3));
    }
}

#[test]
fn steps_never_repeat_a_write_that_may_have_been_applied() {
    let mut steps = Steps::new(&STEADY, Safety::Once);
    assert!(steps.failed(Outcome::transient(Effect::NotApplied)).is_ok());
    assert_eq!(steps.failed(true).unwrap_err().reason(), Reason::UnsafeToRepeat);
    assert!(Steps::new(&STEADY, Safety::Read).failed(Outcome::SUCCESS).is_err());
}

#[test]
fn both_waits_and_attempts_count_against_the_deadline_of_steps() {
    let hourly = STEADY.base_delay(HOUR).max_delay(HOUR).deadline(HOUR * 3);
    let mut steps = Steps::new(&hourly, Safety::Read);
    assert_eq!([steps.failed(true), steps.failed(true)], [Ok(HOUR); 2]);
    assert_eq!(steps.failed(true).unwrap_err().reason(), Reason::Deadline);

    let mut steps = Steps::new(&QUICK.deadline(Duration::from_millis(20)), Safety::Read);
    std::thread::sleep(Duration::from_millis(20));
    assert_eq!(steps.failed(true).unwrap_err().reason(), Reason::Deadline);
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_accepts_and_kicks_gets_under_a_hundred_connections_an_hour() {
    let mut connections = 0;
    let session = |()| {
        connections += 1;
        ready(kicked())
    };
    let forever = reconnect(Policy::RECONNECT, async || Ok(()), session, |_| true);
    assert!(timeout(HOUR, forever).await.is_err());
    assert!((60..100).contains(&connections), "{connections}");
}

#[tokio::test(start_paused = true)]
async fn a_session_is_never_cut_and_a_healthy_one_resets_the_backoff() {
    let (options, waits) = watched();
    let mut lengths = [0, 9, 86_400, 0, 10].into_iter();
    let session = move |()| {
        let length = lengths.next();
        async move {
            let Some(length) = length else { return Ok(()) };
            sleep(secs(length)).await;
            kicked()
        }
    };
    let began = tokio::time::Instant::now();
    let forever = reconnect(options.healthy_after(secs(10)), async || Ok(()), session, |_| true);
    tokio::spawn(forever).await.unwrap().unwrap();
    assert_eq!(*waits.lock().unwrap(), [500, 1000, 500, 1000, 500]);
    assert!(began.elapsed() > secs(86_400));
}

#[tokio::test(start_paused = true)]
async fn a_loop_whose_functions_borrow_can_be_spawned() {
    async fn connect(address: &str) -> io::Result<usize> {
        Ok(address.len())
    }
    async fn consume(length: usize, seen: &Mutex<Vec<usize>>) -> io::Result<()> {
        seen.lock().unwrap().push(length);
        Ok(())
    }
    async fn keep_up(address: &str, seen: &Mutex<Vec<usize>>) -> io::Result<()> {
        reconnect(Policy::RECONNECT, || connect(address), |c| consume(c, seen), |_| true).await?;
        let session = async |connection| consume(connection, seen).await;
        reconnect(Policy::RECONNECT, async || connect(address).await, session, |_| true).await
    }
    let task = tokio::spawn(async {
        let (address, seen) = (String::from("broker"), Mutex::default());
        keep_up(&address, &seen).await.map(|()| seen.into_inner().unwrap())
    });
    assert_eq!(task.await.unwrap().unwrap(), [6, 6]);
}

#[tokio::test(start_paused = true)]
async fn a_connect_that_is_slow_is_cut_after_30_s_and_is_no_sign_of_health() {
    let ((options, waits), mut takes) = (watched(), [100, 31, 29].into_iter());
    let connect = || {
        let connecting = sleep(secs(takes.next().unwrap()));
        async {
            connecting.await;
            io::Result::Ok(())
        }
    };
    reconnect(options, connect, async |()| Ok(()), |_| true).await.unwrap();
    assert_eq!(*waits.lock().unwrap(), [500, 1000]);
}

#[tokio::test(start_paused = true)]
async fn an_error_that_would_recur_ends_the_loop_as_itself() {
    let mut kinds = [ErrorKind::ConnectionRefused, ErrorKind::PermissionDenied].into_iter();
    let connect = || ready(Err::<(), _>(io::Error::from(kinds.next().unwrap())));
    let may_pass = |error: &io::Error| error.kind() != ErrorKind::PermissionDenied;
    let ended = reconnect(Policy::RECONNECT, connect, async |()| Ok(()), may_pass).await;
    assert_eq!(ended.unwrap_err().kind(), ErrorKind::PermissionDenied);
}

#[tokio::test(start_paused = true)]
async fn cancelling_ends_a_session() {
    let cancel = Cancel::new();
    let options = ReconnectOptions::new(Policy::RECONNECT).cancel(cancel.clone());
    let forever =
        reconnect(options, async || io::Result::Ok(()), async |()| pending().await, |_| true);
    let (ended, ()) = tokio::join!(forever, async {
        sleep(HOUR).await;
        cancel.cancel();
    });
    assert!(ended.is_ok());
}

#[test]
fn a_blocking_loop_reconnects_to_a_real_server() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = std::thread::spawn(move || listener.incoming().nth(2).unwrap()?.write_all(b"hi"));
    let mut greeting = [0; 2];
    let session = |mut stream: TcpStream| stream.read_exact(&mut greeting);
    redrive_std::reconnect(QUICK.retries(0), || TcpStream::connect(address), session, |_| true)
        .unwrap();
    assert!(server.join().unwrap().is_ok() && greeting == *b"hi");
}

#[test]
fn cancelling_ends_a_blocking_loops_wait() {
    let cancel = Cancel::new();
    let (signal, hourly) = (cancel.clone(), Policy::DEFAULT.base_delay(HOUR).max_delay(HOUR));
    let retry = Retry::new(hourly).on_retry(move |_| {
        let signal = signal.clone();
        std::thread::spawn(move || signal.cancel());
    });
    let options = ReconnectOptions::new(retry).cancel(cancel);
    assert!(redrive_std::reconnect(options, kicked::<()>, |()| Ok(()), |_| true).is_ok());
}

struct Smol;

impl Timer for Smol {
    async fn sleep_until(until: Instant) {
        smol::Timer::at(until).await;
    }
}

#[test]
fn on_smol_a_function_is_retried_and_its_timeout_kept() {
    let retry = Retry::new(QUICK.attempt_timeout(Duration::from_millis(20)));
    let function = async |attempt: redrive_std::Attempt| match attempt.number() {
        1 => kicked(),
        2 => pending().await,
        number => Ok(number),
    };
    let call = async move {
        let hung = retry.run_async(Smol, Safety::Once, |_| pending::<io::Result<()>>(), |_| true);
        (hung.await.unwrap_err(), retry.run_async(Smol, Safety::Read, function, |_| true).await)
    };
    let (hung, third) = smol::block_on(smol::spawn(call));
    assert!(matches!(hung.time_limit(), Some(TimeLimit::AttemptTimeout(_))));
    assert_eq!(third.unwrap(), 3);
}

#[test]
fn on_smol_a_connection_is_kept_up() {
    let mut results = [kicked(), kicked(), Ok(())].into_iter();
    let session = |()| ready(results.next().unwrap());
    let forever = redrive_std::reconnect_async(Smol, QUICK, async || Ok(()), session, |_| true);
    assert!(smol::block_on(forever).is_ok() && results.len() == 0);
}
