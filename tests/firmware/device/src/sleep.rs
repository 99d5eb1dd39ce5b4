//! Deep sleep: a reset that spares a few bytes of RAM. In QEMU it takes no time.

use core::mem::MaybeUninit;

/// What lasts through deep sleep, but not through a power cut.
pub type Retained = [u8; redrive_embedded::Checkpoint::LEN];

#[unsafe(link_section = ".uninit.RETAINED")]
static mut RETAINED: MaybeUninit<Retained> = MaybeUninit::uninit();

/// What [`deep_sleep`] was given, or noise after a power cut.
pub fn retained() -> Retained {
    // SAFETY: there is one thread and no reference to it, and RAM always holds some bytes.
    unsafe { (&raw const RETAINED).cast::<Retained>().read_volatile() }
}

/// Keeps `retained`, and starts the program again.
pub fn deep_sleep(retained: Retained) -> ! {
    // SAFETY: as in `retained`.
    unsafe { (&raw mut RETAINED).cast::<Retained>().write_volatile(retained) };
    cortex_m::peripheral::SCB::sys_reset()
}
