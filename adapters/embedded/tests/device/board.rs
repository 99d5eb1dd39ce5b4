//! Power that fails on cue, and flash that it can leave half written.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::task::Poll;

use embedded_storage_async::nor_flash::{ErrorType, MultiwriteNorFlash, NorFlash, ReadNorFlash};
use futures_lite::future::or;

/// Each word of flash, half of a page and operation on the network is one step.
#[derive(Clone, Default)]
pub(crate) struct Power {
    /// `None` lasts for ever.
    pub(crate) steps_left: Rc<Cell<Option<u32>>>,
    has_failed: Rc<Cell<bool>>,
}

impl Power {
    pub(crate) async fn step(&self) {
        if self.steps_left.get() == Some(0) {
            self.has_failed.set(true);
            return pending().await;
        }
        self.steps_left.set(self.steps_left.get().map(|left| left - 1));
    }

    /// Gives `None` if the power fails first. It is then back for good.
    pub(crate) async fn during<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let failure = poll_fn(|_| {
            if !self.has_failed.take() {
                return Poll::Pending;
            }
            self.steps_left.set(None);
            Poll::Ready(None)
        });
        or(async { Some(work.await) }, failure).await
    }
}

/// NOR flash: a write only clears bits. Its clones are the same chip.
#[derive(Clone)]
pub(crate) struct Flash {
    pub(crate) bytes: Rc<RefCell<Vec<u8>>>,
    power: Power,
}

impl Flash {
    pub(crate) fn new(pages: usize, power: &Power) -> Self {
        let bytes = Rc::new(RefCell::new(vec![0xff; pages * Self::ERASE_SIZE]));
        Self { bytes, power: power.clone() }
    }
}

impl ErrorType for Flash {
    type Error = Infallible;
}

impl ReadNorFlash for Flash {
    const READ_SIZE: usize = 1;

    async fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Infallible> {
        bytes.copy_from_slice(&self.bytes.borrow()[offset as usize..][..bytes.len()]);
        Ok(())
    }

    fn capacity(&self) -> usize {
        self.bytes.borrow().len()
    }
}

impl NorFlash for Flash {
    const WRITE_SIZE: usize = 8;
    const ERASE_SIZE: usize = 1024;

    async fn erase(&mut self, from: u32, to: u32) -> Result<(), Infallible> {
        assert_eq!([from, to].map(|end| end as usize % Self::ERASE_SIZE), [0, 0]);
        for half in (from as usize..to as usize).step_by(Self::ERASE_SIZE / 2) {
            self.power.step().await;
            self.bytes.borrow_mut()[half..][..Self::ERASE_SIZE / 2].fill(0xff);
        }
        Ok(())
    }

    async fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Infallible> {
        assert_eq!([offset as usize, bytes.len()].map(|n| n % Self::WRITE_SIZE), [0, 0]);
        for (at, byte) in (offset as usize..).zip(bytes) {
            if at % Self::WRITE_SIZE == 0 {
                self.power.step().await;
            }
            self.bytes.borrow_mut()[at] &= byte;
        }
        Ok(())
    }
}

impl MultiwriteNorFlash for Flash {}
