//! A TLS 1.3 server under a pre-shared key (RFC 8446), which rustls does not offer.
//!
//! It speaks AES-128-GCM with P-256, and checks nothing that the client says.

use std::io::{Read, Write};
use std::net::TcpStream;

use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::agreement::{ECDH_P256, EphemeralPrivateKey, UnparsedPublicKey, agree_ephemeral};
use ring::digest::{SHA256, digest};
use ring::hmac;

pub(crate) const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
pub(crate) const DATA: u8 = 23;

fn mac(key: &[u8], message: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message).as_ref().into()
}

/// HKDF-Expand-Label, for at most one block.
fn expand(secret: &[u8], label: &str, context: &[u8], length: u8) -> Vec<u8> {
    let (label, size) = (format!("tls13 {label}"), [context.len() as u8]);
    let info = [&[0, length, label.len() as u8], label.as_bytes(), &size, context, &[1]].concat();
    mac(secret, &info)[..length.into()].into()
}

fn derive(secret: &[u8], label: &str, transcript: &[u8]) -> Vec<u8> {
    expand(secret, label, digest(&SHA256, transcript).as_ref(), 32)
}

fn with_length(prefix: &[u8], body: &[u8]) -> Vec<u8> {
    [prefix, &(body.len() as u16).to_be_bytes(), body].concat()
}

/// The next record, with its header.
pub(crate) fn read_record(socket: &mut TcpStream) -> Option<Vec<u8>> {
    let mut record = vec![0; 5];
    socket.read_exact(&mut record).ok()?;
    record.resize(5 + usize::from(u16::from_be_bytes([record[3], record[4]])), 0);
    socket.read_exact(&mut record[5..]).ok()?;
    Some(record)
}

/// The records of one direction, under one secret.
struct Cipher {
    key: LessSafeKey,
    iv: Vec<u8>,
    records: u8,
}

impl Cipher {
    fn new(secret: &[u8]) -> Self {
        let key = UnboundKey::new(&AES_128_GCM, &expand(secret, "key", &[], 16)).unwrap();
        Self { key: LessSafeKey::new(key), iv: expand(secret, "iv", &[], 12), records: 0 }
    }

    fn nonce(&mut self) -> Nonce {
        let mut nonce = self.iv.clone();
        nonce[11] ^= self.records;
        self.records += 1;
        Nonce::try_assume_unique_for_key(&nonce).unwrap()
    }

    fn seal(&mut self, kind: u8, content: &[u8]) -> Vec<u8> {
        let (mut body, nonce) = ([content, &[kind]].concat(), self.nonce());
        let [high, low] = ((body.len() + AES_128_GCM.tag_len()) as u16).to_be_bytes();
        let header = [DATA, 3, 3, high, low];
        self.key.seal_in_place_append_tag(nonce, Aad::from(header), &mut body).unwrap();
        [&header[..], &body].concat()
    }

    fn open(&mut self, mut record: Vec<u8>) -> Option<Vec<u8>> {
        let ((header, body), nonce) = (record.split_at_mut(5), self.nonce());
        let (_kind, content) =
            self.key.open_in_place(nonce, Aad::from(header), body).ok()?.split_last()?;
        Some(content.into())
    }
}

pub(crate) struct Session {
    pub(crate) socket: TcpStream,
    incoming: Cipher,
    outgoing: Cipher,
}

impl Session {
    /// Answers the record `hello`. Gives `None` if the client breaks off.
    pub(crate) fn accept(mut socket: TcpStream, hello: &[u8], secret: &[u8]) -> Option<Self> {
        const P256_SHARE: [u8; 4] = [0, 23, 0, 65];
        let share = hello.windows(5).position(|at| at[..4] == P256_SHARE && at[4] == 4)? + 4;
        let theirs = UnparsedPublicKey::new(&ECDH_P256, &hello[share..share + 65]);
        let own =
            EphemeralPrivateKey::generate(&ECDH_P256, &ring::rand::SystemRandom::new()).ok()?;
        let share = [&P256_SHARE, own.compute_public_key().ok()?.as_ref()].concat();
        let shared = agree_ephemeral(own, &theirs, <[u8]>::to_vec).ok()?;

        let (version, first_identity) = ([0, 43, 0, 2, 3, 4], [0, 41, 0, 2, 0, 0]);
        let extensions = [&version[..], &first_identity, &with_length(&[0, 51], &share)].concat();
        let fields = [&[3, 3][..], &[7; 32], &[0, 0x13, 0x01, 0]].concat();
        let answer = with_length(&[2, 0], &with_length(&fields, &extensions));
        let mut transcript = [&hello[5..], &answer].concat();

        let handshake = mac(&derive(&mac(&[0; 32], secret), "derived", &[]), &shared);
        let traffic = derive(&handshake, "s hs traffic", &transcript);
        let no_extensions = [8, 0, 0, 2, 0, 0];
        transcript.extend(no_extensions);
        let proof =
            mac(&expand(&traffic, "finished", &[], 32), digest(&SHA256, &transcript).as_ref());
        let finished = with_length(&[20, 0], &proof);
        transcript.extend(&finished);
        let flight =
            Cipher::new(&traffic).seal(HANDSHAKE, &[&no_extensions[..], &finished].concat());
        socket.write_all(&[with_length(&[HANDSHAKE, 3, 3], &answer), flight].concat()).ok()?;

        let _finished = read_record(&mut socket)?;
        let master = mac(&derive(&handshake, "derived", &[]), &[0; 32]);
        let cipher = |label| Cipher::new(&derive(&master, label, &transcript));
        Some(Self { socket, incoming: cipher("c ap traffic"), outgoing: cipher("s ap traffic") })
    }

    pub(crate) fn receive(&mut self) -> Option<Vec<u8>> {
        self.incoming.open(read_record(&mut self.socket)?)
    }

    pub(crate) fn send(&mut self, kind: u8, content: &[u8]) {
        // A client that has its whole answer may be gone.
        let _ = self.socket.write_all(&self.outgoing.seal(kind, content));
    }
}
