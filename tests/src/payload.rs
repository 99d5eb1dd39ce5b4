//! A request body in one form for every adapter.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::channel::Channel;
use redrive_tokio::Body;

/// A request body in one form for every adapter.
#[derive(Clone, Debug)]
pub enum Payload {
    /// In memory.
    Bytes(Bytes),
    /// A stream of unknown length, with a pause before each piece.
    Stream(&'static str, Duration),
    /// A stream that each attempt builds from the next text, and whether its length is declared.
    Rebuilt(Arc<Mutex<VecDeque<&'static str>>>, bool),
}

impl Payload {
    /// The length of a stream's pieces.
    pub const PIECE: usize = 4096;

    /// A body that is built from each of `texts` in turn, and then cannot be built.
    pub fn rebuilt(texts: impl Into<VecDeque<&'static str>>, sized: bool) -> Self {
        Self::Rebuilt(Arc::new(Mutex::new(texts.into())), sized)
    }

    fn next_text(&self) -> io::Result<(&'static str, bool)> {
        let Self::Rebuilt(texts, sized) = self else {
            unreachable!("only a rebuilt body has texts")
        };
        let text = texts.lock().expect("no panic under the lock").pop_front();
        Ok((text.ok_or(io::Error::other("the file is gone"))?, *sized))
    }

    pub(crate) fn next_stream(&self) -> io::Result<Body> {
        Ok(match self.next_text()? {
            (text, true) => Body::stream(text.to_owned()),
            (text, false) => Self::Stream(text, Duration::ZERO).for_tokio(),
        })
    }

    pub(crate) fn for_tokio(self) -> Body {
        match self {
            Self::Bytes(bytes) => bytes.into(),
            Self::Rebuilt(..) => Body::rebuilt(move || std::future::ready(self.next_stream())),
            Self::Stream(text, pause) => {
                let (mut sender, body) = Channel::<Bytes>::new(1);
                tokio::spawn(async move {
                    for piece in text.as_bytes().chunks(Self::PIECE) {
                        tokio::time::sleep(pause).await;
                        let _ = sender.send_data(piece.into()).await;
                    }
                });
                Body::stream(body)
            }
        }
    }

    pub(crate) fn for_ureq(self) -> redrive_ureq::Body {
        match self {
            Self::Bytes(bytes) => bytes.into(),
            Self::Stream(text, pause) => {
                redrive_ureq::Body::stream(Slow(text.as_bytes(), pause), None)
            }
            Self::Rebuilt(..) => redrive_ureq::Body::rebuilt(move || {
                let (text, sized) = self.next_text()?;
                Ok(redrive_ureq::Body::stream(text.as_bytes(), sized.then_some(text.len() as u64)))
            }),
        }
    }
}

struct Slow(&'static [u8], Duration);

impl Read for Slow {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        std::thread::sleep(self.1);
        self.0.by_ref().take(Payload::PIECE as u64).read(buffer)
    }
}

impl<B: Into<Bytes>> From<B> for Payload {
    fn from(bytes: B) -> Self {
        Self::Bytes(bytes.into())
    }
}
