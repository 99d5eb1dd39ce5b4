//! The lock around what calls share, for each kind of target.

#[cfg(all(not(feature = "std"), target_os = "none"))]
use core::cell::RefCell;

#[derive(Debug)]
pub(super) struct Lock<T>(
    #[cfg(feature = "std")] std::sync::Mutex<T>,
    // An interrupt that spun on a lock would never let its holder finish.
    #[cfg(all(not(feature = "std"), target_os = "none"))] critical_section::Mutex<RefCell<T>>,
    #[cfg(all(not(feature = "std"), not(target_os = "none")))] spin::mutex::SpinMutex<T>,
);

#[cfg(feature = "std")]
impl<T> Lock<T> {
    pub(super) const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    pub(super) fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        change(&mut self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner))
    }
}

#[cfg(all(not(feature = "std"), target_os = "none"))]
impl<T> Lock<T> {
    pub(super) const fn new(value: T) -> Self {
        Self(critical_section::Mutex::new(RefCell::new(value)))
    }

    pub(super) fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        critical_section::with(|section| change(&mut self.0.borrow_ref_mut(section)))
    }
}

#[cfg(all(not(feature = "std"), not(target_os = "none")))]
impl<T> Lock<T> {
    pub(super) const fn new(value: T) -> Self {
        Self(spin::mutex::SpinMutex::new(value))
    }

    pub(super) fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        change(&mut self.0.lock())
    }
}
