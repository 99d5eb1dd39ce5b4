//! What is a valid key, and how one is made.

use redrive::{Key, KeyError, Policy};

#[test]
fn a_key_has_1_to_255_characters() {
    assert_eq!(Key::new(""), Err(KeyError::Empty));
    assert_eq!(Key::new("k").unwrap().as_bytes(), b"k");
    assert_eq!(Key::new("k".repeat(255)).unwrap().as_str(), "k".repeat(255));
    assert_eq!(Key::new("k".repeat(256)), Err(KeyError::TooLong));
}

#[test]
fn a_key_holds_only_visible_ascii_and_inner_spaces() {
    for byte in 0..=u8::MAX {
        let refusal = |allowed: bool, at| (!allowed).then_some(KeyError::Character { at });
        let visible = (0x21..=0x7e).contains(&byte);
        assert_eq!(Key::new([byte, b'a']).err(), refusal(visible, 0));
        assert_eq!(Key::new([b'a', byte, b'a']).err(), refusal(visible || byte == b' ', 1));
        assert_eq!(Key::new([b'a', b' ', byte]).err(), refusal(visible, 2));
    }
}

#[test]
fn a_derived_key_is_its_cause_written_out_and_obeys_the_same_rules() {
    let invoice = 42;
    assert_eq!(Key::derive(format_args!("invoice:{invoice}")), "invoice:42".parse());
    assert_eq!(Key::derive(""), Err(KeyError::Empty));
    assert_eq!(Key::derive("a\r\nb"), Err(KeyError::Character { at: 1 }));
    assert_eq!(Key::derive(format_args!("{invoice:0255}")).unwrap().as_bytes().len(), 255);
    assert_eq!(Key::derive(format_args!("{invoice:0256}")), Err(KeyError::TooLong));
}

#[test]
fn each_message_of_a_batch_has_its_own_key() {
    let item = |batch: &str, index| Key::new(batch).unwrap().item(index);
    assert_eq!(item("run", 12).unwrap().as_str(), "run#12");
    assert_ne!(item("run1", 2), item("run", 12));
    assert_eq!(item(&"k".repeat(253), 10), Err(KeyError::TooLong));
}

#[test]
fn a_generated_key_is_a_uuid_v4_of_the_entropy() {
    let entropy = 0x0123_4567_89ab_cdef_fedc_ba98_7654_3210_u128.to_be_bytes();
    assert_eq!(Key::from_entropy(entropy).as_str(), "01234567-89ab-4def-bedc-ba9876543210");
    assert_eq!(Key::from_entropy([0; 16]).as_str(), "00000000-0000-4000-8000-000000000000");
    assert_eq!(Ok(Key::from_entropy([0xff; 16])), Key::new("ffffffff-ffff-4fff-bfff-ffffffffffff"));
}

#[test]
fn a_request_with_an_invalid_key_or_two_different_ones_is_refused_before_it_is_sent() {
    let refusal = |keys: &[&str]| {
        let headers: Vec<_> = keys.iter().map(|key| (Key::HEADER, key)).collect();
        Policy::DEFAULT.plan("POST", "/", headers.as_slice(), None).err()
    };
    assert_eq!(refusal(&[""]), Some(KeyError::Empty));
    assert_eq!(refusal(&["clé"]), Some(KeyError::Character { at: 2 }));
    assert_eq!(refusal(&[&"k".repeat(256)]), Some(KeyError::TooLong));
    assert_eq!(refusal(&["a", "b"]), Some(KeyError::Ambiguous));
    assert_eq!(refusal(&["a", "a"]), None);
}

#[test]
fn a_key_is_stored_as_text_and_checked_when_read() {
    let key = Key::new(r#"say "hi" \o/"#).unwrap();
    assert_eq!(serde_json::from_str::<Key>(&serde_json::to_string(&key).unwrap()).unwrap(), key);
    let error = |json| serde_json::from_str::<Key>(json).unwrap_err().to_string();
    assert!(error(r#""""#).starts_with("the idempotency key is empty"));
    assert!(error("7").contains("expected an idempotency key"));
}

#[test]
fn a_key_and_its_refusal_can_be_printed() {
    let key = Key::new("invoice:42").unwrap();
    assert_eq!(format!("{key} {key:?}"), r#"invoice:42 Key("invoice:42")"#);
    for (error, says) in [
        (KeyError::TooLong, "longer than 255 characters"),
        (KeyError::Character { at: 9 }, "byte 9 of the idempotency key"),
        (KeyError::Ambiguous, "two different idempotency keys"),
    ] {
        assert!(error.to_string().contains(says), "{error}");
    }
}

#[test]
fn a_generated_key_and_its_text_are_one_key() {
    let generated = Key::from_entropy([7; 16]);
    let keys = std::collections::HashSet::from([Key::new(generated.as_str()).unwrap()]);
    assert!(keys.contains(&generated) && !keys.contains(&Key::from_entropy([8; 16])));
    assert_ne!(generated, Key::from_entropy([8; 16]));
    let hash = |key| std::hash::BuildHasher::hash_one(keys.hasher(), key);
    assert_ne!(hash(generated), hash(Key::from_entropy([8; 16])));
}
