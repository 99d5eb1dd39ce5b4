//! The lock around what calls share.

pub(super) use self::target::Lock;

#[cfg(any(feature = "std", not(any(target_os = "none", target_os = "unknown"))))]
mod target {
    extern crate std;

    use std::sync::{Mutex, PoisonError};

    #[derive(Debug)]
    pub(in crate::origin) struct Lock<T>(Mutex<T>);

    impl<T> Lock<T> {
        pub(in crate::origin) const fn new(value: T) -> Self {
            Self(Mutex::new(value))
        }

        #[inline]
        pub(in crate::origin) fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
            change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
        }
    }
}

/// An interrupt that waited for a lock would never let its holder finish.
#[cfg(all(not(feature = "std"), any(target_os = "none", target_os = "unknown")))]
mod target {
    use core::cell::RefCell;

    #[derive(Debug)]
    pub(in crate::origin) struct Lock<T>(critical_section::Mutex<RefCell<T>>);

    impl<T> Lock<T> {
        pub(in crate::origin) const fn new(value: T) -> Self {
            Self(critical_section::Mutex::new(RefCell::new(value)))
        }

        pub(in crate::origin) fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
            critical_section::with(|section| change(&mut self.0.borrow_ref_mut(section)))
        }
    }
}
