//! Which bodies are the same request.

use redrive_server::ledger::Fingerprint;

use crate::shop::*;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// Whether the second is replayed. If not, it must be a conflict.
async fn same(first: (&str, &str), second: (&str, &str)) -> bool {
    let shop = Shop::new().serving(receipt);
    let mut statuses = Vec::new();
    for (kind, body) in [first, first, second] {
        let mut request = request("POST /pay", "ada", "k", body.to_owned());
        request.headers_mut().insert("content-type", kind.parse().unwrap());
        statuses.push(shop.send(request).await.status);
    }
    assert!(matches!(statuses[..], [200, 200, 200 | 409]) && shop.runs() == 1, "{statuses:?}");
    statuses[2] == 200
}

#[tokio::test]
async fn json_is_the_same_in_any_order_spacing_and_escaping() {
    let large = "x".repeat(3 << 20);
    for (a, b) in [
        (
            r#"{"a":[{"x":1,"y":null}],"b":2}"#,
            " {\"b\": 2,\r\n\t\"a\": [ {\"y\":null, \"x\":1} ]}\n",
        ),
        (r#"{"é/":"😀\n\""}"#, r#"{"\u00e9\/":"\ud83d\ude00\u000A\u0022"}"#),
        (&format!(r#"{{"a":"{large}","b":1}}"#), &format!(r#"{{"b":1,"a":"{large}"}}"#)),
    ] {
        assert!(same((JSON, a), ("Application/JSON; charset=utf-8", b)).await, "{b:.60}");
        assert!(same(("application/vnd.api+json", a), (JSON, b)).await, "{b:.60}");
        assert!(!same(("text/plain", a), ("text/plain", b)).await, "{b:.60}");
    }
}

#[tokio::test]
async fn json_that_any_parser_could_read_differently_is_a_conflict() {
    let deep = |inner| format!("{}{inner}{}", "[".repeat(100_000), "]".repeat(100_000));
    for (a, b) in [
        ("[1,2]", "[2,1]"),
        ("[1,2]", "[12]"),
        ("[[1],2]", "[[1,2]]"),
        (r#"{"a":1}"#, r#"{"a":"1"}"#),
        (r#"{"a":null}"#, "{}"),
        (r#"{"a":"b c"}"#, r#"{"a":"bc"}"#),
        (r#"{"a":1,"a":2}"#, r#"{"a":2,"a":1}"#),
        (r#"{"a":1,"a":2}"#, r#"{"a":2}"#),
        ("123456789012345678901", "123456789012345678902"),
        ("0.10000000000000000001", "0.1"),
        (r#""\ud800""#, r#""\ud801""#),
        (r#"{"a":1} x"#, r#"{"a":1} y"#),
        (&deep(1), &deep(2)),
    ] {
        assert!(!same((JSON, a), (JSON, b)).await, "{b:.60}");
    }
}

#[tokio::test]
async fn a_form_s_fields_may_move_but_its_lists_may_not() {
    for (a, b, expected) in [
        ("a=1&b=x+y", "b=x%20y&%61=1", true),
        ("a[]=1&a[]=2&b=3", "b=3&a[]=1&a[]=2", true),
        ("a=1&a=2", "a=2&a=1", false),
        ("a=x+y", "a=x%2By", false),
        ("a=%FF", "a=%FE", false),
        ("a=1&b=2", "a=1%26b=2", false),
        ("i[][a]=1&i[][b]=2&i[][a]=3", "i[][a]=1&i[][a]=3&i[][b]=2", false),
    ] {
        assert_eq!(same((FORM, a), (FORM, b)).await, expected, "{b}");
    }
}

#[tokio::test]
async fn a_multipart_form_is_its_parts_whatever_its_boundary() {
    let form = |boundary: &str, parts: &[(&str, &str)]| {
        let part = |(name, content): &(&str, &str)| {
            format!(
                "--{boundary}\r\nContent-Disposition: form-data; name={name}\r\n\r\n{content}\r\n"
            )
        };
        let body = format!("{}--{boundary}--\r\n", parts.iter().map(part).collect::<String>());
        (format!("multipart/form-data; boundary=\"{boundary}\""), body)
    };
    let compare = async |a: &[(&str, &str)], b: &[(&str, &str)]| {
        let (a, b) = (form("XyZ", a), form("another=one", b));
        same((&a.0, &a.1), (&b.0, &b.1)).await
    };
    let (to, file) = (("\"to\"", "ada"), "\"f\"; filename=\"a\"");
    // The boundary falls on each side of the end of a piece that is read, and then is spooled.
    for size in (65_440..65_480).chain([0, 3 << 20]) {
        let content = "x".repeat(size);
        assert!(compare(&[(file, &content), to], &[to, (file, &content)]).await, "{size}");
        assert!(!compare(&[(file, &content)], &[(file, &format!("{content}\r\n"))]).await);
    }
    assert!(!compare(&[(file, "1")], &[("\"f\"; filename=\"b\"", "1")]).await);
    assert!(!compare(&[(file, "1"), (file, "2")], &[(file, "2"), (file, "1")]).await);
    assert!(!compare(&[to], &[to, to]).await);

    let (kind, body) = form("b", &[to]);
    let cut = &body[..body.len() - 9];
    assert!(!same((&kind, cut), (&kind, &format!("{cut}m"))).await);
    assert!(!same((&kind, "no parts"), (&kind, "none either")).await);
}

#[tokio::test]
async fn a_fingerprint_of_the_user_s_decides_within_one_method_and_path() {
    let shop = Shop::new();
    let layer = shop.layer().fingerprint(|_, body| Fingerprint::of(&[&body[..1]]));
    let shop = shop.behind(layer, receipt);
    let large = "5".repeat(3 << 20);
    for (line, body, status) in [
        ("POST /pay?nonce=1", "5 at noon", 200),
        ("POST /pay?nonce=2", &large, 200),
        ("POST /pay?nonce=1", "6 at noon", 409),
        ("POST /refund?nonce=1", "5 at noon", 409),
    ] {
        assert_eq!(shop.send(request(line, "ada", "k", body.to_owned())).await.status, status);
    }
    assert_eq!(shop.runs(), 1);
}
