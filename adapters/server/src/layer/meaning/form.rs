//! A form's fields, without their order.

use percent_encoding::percent_decode;

use crate::ledger::Fingerprint;

/// A form with more fields is compared byte for byte.
pub(super) const MAX_FIELDS: usize = 10_000;

/// A field's name, and its content or a hash of that.
pub(super) type Field = (Vec<u8>, Vec<u8>);

/// The meaning of a URL-encoded form.
pub(super) fn meaning(body: &[u8]) -> Option<Fingerprint> {
    let decode = |text: &[u8]| {
        let spaced: Vec<_> =
            text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
        percent_decode(&spaced).collect()
    };
    let field = |field: &[u8]| {
        let (name, value) = field.split_at(memchr::memchr(b'=', field).unwrap_or(field.len()));
        (decode(name), decode(value))
    };
    let fields: Vec<_> = body.split(|byte| *byte == b'&').take(MAX_FIELDS + 1).map(field).collect();
    (fields.len() <= MAX_FIELDS).then(|| of_fields(fields))
}

/// Fields of one name are a list, and keep their order. So do all whose names have `[]`, because
/// PHP and Rails group `a[][b]` and `a[][c]` by their places.
pub(super) fn of_fields(mut fields: Vec<Field>) -> Fingerprint {
    fn place((name, _): &Field) -> &[u8] {
        &name[..memchr::memmem::find(name, b"[]").unwrap_or(name.len())]
    }
    fields.sort_by(|a, b| place(a).cmp(place(b)));
    let flat = fields.iter().flat_map(|(name, content)| [&name[..], &content[..]]);
    Fingerprint::of(&flat.collect::<Vec<_>>())
}
