//! A streamed response's body, as a reader.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use http::Response;
use http::request::Parts;
use redrive_std::BoxError;
use redrive_std::adapter::{Blocking, Delivered, Rest};
use sync_wrapper::SyncWrapper;

use crate::transport::{ResponseBody, UreqTransport};

struct Streamed {
    /// What has been read and not yet handed over.
    read: Bytes,
    rest: SyncWrapper<(Rest<Parts, ResponseBody>, UreqTransport)>,
}

/// Puts what the attempt read back in front of the rest of the body.
pub(crate) fn rejoin(
    mut delivered: Delivered<Parts, ResponseBody>,
    transport: UreqTransport,
) -> Response<ureq::Body> {
    let builder = delivered.body_mut().reader.describe();
    delivered.into_parts().map(|(read, mut rest)| {
        let untouched = match &mut rest {
            Rest::Unread(unread) => unread.reader.untouched.take(),
            _ => None,
        };
        untouched.unwrap_or_else(|| {
            builder.reader(Streamed { read, rest: SyncWrapper::new((rest, transport)) })
        })
    })
}

fn into_io(error: BoxError) -> io::Error {
    error.downcast().map_or_else(io::Error::other, |io| *io)
}

impl Read for Streamed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (rest, transport) = self.rest.get_mut();
        while self.read.is_empty() && !buffer.is_empty() {
            let frame = match rest {
                Rest::Ended(_) => None,
                Rest::Broken(error) => return Err(io::Error::other(error.to_string())),
                Rest::Unread(unread) => return unread.reader.read(buffer),
                Rest::Watched(streaming) => Blocking::run(streaming.next::<Blocking>(transport)),
            };
            match frame {
                None => break,
                Some(Ok(frame)) => self.read = frame.into_data().unwrap_or_default(),
                Some(Err(error)) => {
                    // A later read must not take the break for the end.
                    *rest = Rest::Broken(error.to_string().into());
                    return Err(into_io(error));
                }
            }
        }
        (&mut self.read).reader().read(buffer)
    }
}
