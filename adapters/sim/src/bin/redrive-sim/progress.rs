//! Shows on standard error how far a long run has come.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

/// One line that is redrawn on a terminal, and a line every few seconds in a log.
pub(crate) struct Progress {
    title: String,
    on_terminal: bool,
    shown_at: Instant,
    width: usize,
}

impl Progress {
    pub(crate) fn new(title: String) -> Self {
        Self { title, on_terminal: io::stderr().is_terminal(), shown_at: Instant::now(), width: 0 }
    }

    /// `done` is from 0 to 1.
    pub(crate) fn show(&mut self, done: f64) {
        let (every, end) = if self.on_terminal { (500, '\r') } else { (3000, '\n') };
        if self.shown_at.elapsed() >= Duration::from_millis(every) {
            let text = format!("{}: {:3.0}%", self.title, 100.0 * done);
            eprint!("{text}{end}");
            (self.shown_at, self.width) = (Instant::now(), text.len());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.on_terminal {
            eprint!("{:1$}\r", "", self.width);
        }
    }
}
