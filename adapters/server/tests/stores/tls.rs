//! A certificate for a server on loopback.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;

/// Writes `server.crt` and `server.key` for the folder's owner.
pub(crate) fn write_certificate(dir: &Path) -> CertificateDer<'static> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let files = [("server.crt", made.cert.pem()), ("server.key", made.signing_key.serialize_pem())];
    for (name, text) in files {
        let path = dir.join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(path, Some(dir.metadata().unwrap().uid()), None).unwrap();
    }
    made.cert.der().clone()
}

/// In a build of the whole workspace, rustls has two to choose from.
#[allow(deprecated, reason = "ring is quick to build")]
pub(crate) fn choose_crypto() -> Arc<CryptoProvider> {
    _ = rustls::crypto::ring::default_provider().install_default();
    CryptoProvider::get_default().unwrap().clone()
}
