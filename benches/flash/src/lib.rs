//! What every image has: a panic handler, and inputs that the optimiser cannot see through.
#![no_std]

use core::hint::black_box;

#[panic_handler]
fn halt(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}

/// A value that could be anything.
#[inline(always)]
pub fn input<T: Default>() -> T {
    black_box(T::default())
}

/// Makes a function the image's entry point.
#[macro_export]
macro_rules! image {
    ($work:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn _start() -> ! {
            loop {
                $work();
            }
        }
    };
}
