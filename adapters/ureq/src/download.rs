//! A streamed response's body, which is held to its time limit and resumed after a break.

use std::io::{self, Read};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use bytes::{Buf, Bytes};
use http::Response;
use redrive_std::BoxError;
use redrive_std::adapter::{Blocking, Received, Rest, Streaming};

use crate::transport::{Arrived, OverUreq};

struct Streamed {
    read: Bytes,
    rest: Rest,
    unread: Arrived,
    /// The mutex is never locked: it only makes the body `Sync`.
    watch: Option<Mutex<(Box<Streaming>, OverUreq)>>,
}

/// Puts what the attempt read back in front of the rest of the body.
pub(crate) fn rejoin(
    Received { response, body: mut read, rest }: Received<Arrived>,
    mut streaming: Option<Box<Streaming>>,
    transport: OverUreq,
) -> Response<ureq::Body> {
    let (head, mut unread) = response.into_parts();
    if let Some(body) = unread.reader.untouched.take_if(|_| streaming.is_none()) {
        return Response::from_parts(head, body);
    }
    let builder = unread.reader.describe();
    if let Some(streaming) = &mut streaming {
        read = read.slice(streaming.keep(read.len()));
    }
    let watch = streaming.map(|streaming| Mutex::new((streaming, transport)));
    Response::from_parts(head, builder.reader(Streamed { read, rest, unread, watch }))
}

fn into_io(error: BoxError) -> io::Error {
    error.downcast().map_or_else(io::Error::other, |io| *io)
}

impl Read for Streamed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.read.is_empty() || buffer.is_empty() {
            return (&mut self.read).reader().read(buffer);
        }
        let watch = match &self.rest {
            Rest::Unread => self
                .watch
                .as_mut()
                .map(|watch| watch.get_mut().unwrap_or_else(PoisonError::into_inner)),
            Rest::Ended(_) => return Ok(0),
            Rest::Broken(error) => return Err(io::Error::other(error.to_string())),
        };
        let Some((streaming, transport)) = watch else {
            self.unread.reader.limit = None;
            return self.unread.reader.read(buffer);
        };
        while !streaming.is_done() {
            let limit = streaming.limit(Instant::now());
            let until = limit.until();
            self.unread.reader.limit = Some(limit);
            let error = match self.unread.reader.read(buffer) {
                Ok(0) if !streaming.is_short() => break,
                Ok(0) => None,
                Ok(count) => {
                    let kept = streaming.keep(count);
                    if kept.is_empty() {
                        continue;
                    }
                    if kept.start > 0 {
                        buffer.copy_within(kept.clone(), 0);
                    }
                    return Ok(kept.len());
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(_) if Instant::now() >= until => Some(streaming.silent(Instant::now())),
                Err(error) => Some(error.into()),
            };
            match Blocking::run(streaming.resume::<Blocking, _>(transport, error)) {
                Ok(body) => self.unread = body,
                Err(error) => {
                    // A later read must not take the break for the end.
                    self.rest = Rest::Broken(error.to_string().into());
                    return Err(into_io(error));
                }
            }
        }
        Ok(0)
    }
}
