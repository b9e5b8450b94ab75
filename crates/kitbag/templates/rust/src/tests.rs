//! These run natively, with `cargo test`: no WASM and no cluster.

use kitbag_sdk::serde_json::Value;
use kitbag_sdk::testing::TestHost;

use super::*;

#[test]
fn config_overrides_the_settings_of_a_file() {
    let host = TestHost::new([("Shop.JSON", r#"{"colour": "blue", "size": "large"}"#)])
        .with_config(json!({"colour": "red"}));
    let objects = Plugin::render(&host).unwrap().objects;
    let map: Value = serde_json::from_str(&objects[0].json).unwrap();
    assert_eq!(map["metadata"]["name"], "demo-shop");
    assert_eq!(map["data"], json!({"colour": "red", "size": "large"}));
}

#[test]
fn broken_file_is_named_with_its_line() {
    let host = TestHost::new([("shop.json", "\u{feff}{\r\n\"size\": 3\r\n}")]);
    let failure = Plugin::render(&host).unwrap_err().to_string();
    assert!(failure.starts_with("shop.json:2: "), "{failure}");
}

#[test]
fn bundle_of_another_format_is_refused() {
    assert!(Plugin::inspect(&TestHost::new([("Chart.yaml", "")])).is_err());
}
