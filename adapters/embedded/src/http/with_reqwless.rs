//! reqwless's client as a way to connect.

use embedded_io_async::{Read, Write};
use embedded_nal_async::{Dns, TcpConnect};
use reqwless::client::HttpClient;

use super::connect::{Connect, ConnectError};
use super::method::Method;
use super::url::Url;

/// For `http` alone. [`HttpClient`]'s own TLS does not authenticate a server by its certificate,
/// and gives every handshake the same private key.
impl<T: TcpConnect, N: Dns> Connect for HttpClient<'_, T, N> {
    async fn connect<'a>(&'a mut self, url: Url<'a>) -> Result<impl Read + Write, ConnectError> {
        match self.resource(url.origin()).await {
            Ok(resource) => Ok(resource.conn),
            Err(reqwless::Error::Dns) => Err(ConnectError::Dns),
            Err(reqwless::Error::Network(kind)) => Err(ConnectError::Network(kind)),
            Err(_) => Err(ConnectError::Permanent("reqwless does not accept the URL's host")),
        }
    }
}

impl From<reqwless::request::Method> for Method<'_> {
    fn from(method: reqwless::request::Method) -> Self {
        use reqwless::request::Method::*;
        // Its `as_str` borrows the method.
        Self(match method {
            GET => "GET",
            PUT => "PUT",
            POST => "POST",
            DELETE => "DELETE",
            HEAD => "HEAD",
            PATCH => "PATCH",
            OPTIONS => "OPTIONS",
            CONNECT => "CONNECT",
            TRACE => "TRACE",
        })
    }
}
