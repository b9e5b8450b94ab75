//! The encoders and decoders that charts call. The input is a text, which the Helm plugin puts
//! through the round trips in `functions.tpl`.

#![no_main]

use kitbag_helm::Helm;
use kitbag_sdk::Provisioner;
use kitbag_sdk::testing::TestHost;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let host = TestHost::new([
        ("Chart.yaml", "{apiVersion: v2, name: laws, version: 1.0.0}"),
        ("templates/NOTES.txt", include_str!("functions.tpl")),
        ("input", text),
    ]);
    assert_eq!(Helm::render(&host).unwrap().notes.as_deref(), Some("held"));
});
