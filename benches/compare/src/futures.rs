//! A keyed call that succeeds at once, with a budget. The peer has a timeout too.

use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;

use redrive_tokio::{Driver, Options, Safety, generate_key, retry};
use tower::service_fn;

use crate::layers::{calling, peer};
use crate::measure::{added, repeat_async};

fn compare<F: Future<Output = Result<usize, Infallible>>>(name: &str, work: fn(usize) -> F) {
    let (driver, key) = (black_box(Driver::default()), generate_key());
    let service = service_fn(|key: &[u8]| work(key.len()));
    let ours = repeat_async(async || {
        let options = Options::new(Safety::Keyed).key(black_box(&key));
        let call = driver.run(options, |attempt| work(attempt.key().map_or(0, str::len)));
        call.await.unwrap()
    });
    added(
        name,
        5000,
        [calling(service, key.as_bytes()), ours, calling(peer(service), key.as_bytes())],
    );
}

pub(crate) fn run() {
    compare("tokio", |length| ready(Ok(black_box(length))));
}

pub(crate) fn more() {
    // Here both sides must register their timer, as they do for any real request.
    compare("tokio_after_a_yield", |length| async move {
        tokio::task::yield_now().await;
        Ok(length)
    });
    let work = || ready(Ok::<_, Infallible>(black_box(1)));
    let service = service_fn(|()| work());
    let one_line = repeat_async(async || retry(Safety::Read, |_| work()).await.unwrap());
    added("tokio_one_line", 5000, [calling(service, ()), one_line, calling(peer(service), ())]);
}
