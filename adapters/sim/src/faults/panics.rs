//! Keeps the panics of a search out of the test's output, which shows one trace instead.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic;
use std::sync::Once;

thread_local! {
    static IS_QUIET: Cell<bool> = const { Cell::new(false) };
    static LAST_LOCATION: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// While it lives, panics on this thread print nothing. Those on other threads are as before.
pub(super) struct Quiet(());

impl Quiet {
    pub(super) fn new() -> Self {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let print = panic::take_hook();
            panic::set_hook(Box::new(move |panic| match IS_QUIET.get() {
                true => LAST_LOCATION.set(panic.location().map(ToString::to_string)),
                false => print(panic),
            }));
        });
        IS_QUIET.set(true);
        Self(())
    }
}

impl Drop for Quiet {
    fn drop(&mut self) {
        IS_QUIET.set(false);
        LAST_LOCATION.set(None);
    }
}

/// The message of a panic that has just been caught, with its place if that was not printed.
pub(super) fn describe(panic: &(dyn Any + Send)) -> String {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    let message = owned.or_else(|| panic.downcast_ref().copied()).unwrap_or("no message");
    match LAST_LOCATION.take() {
        Some(location) => format!("{message} (at {location})"),
        None => message.into(),
    }
}
