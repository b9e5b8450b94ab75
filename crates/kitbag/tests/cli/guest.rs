//! Builds a plugin for one test from the skeleton in guest.wat.

use crate::fixtures::Scratch;

/// This body renders the config as its one object.
pub const ECHO: &str = "(call $config (i32.const 64))
    (call $objects (i32.load (i32.const 64)) (i32.load (i32.const 68)) (i32.const 1))";

/// These arguments render with the plugin that [`install`] wrote.
pub const RENDER: &str = "render a.yaml --plugin guest.wasm";

/// Returns a scratch directory with a plugin that runs `body` and then returns the result at
/// address 0. That result has no objects unless `body` has called `$objects`. In `body`, `$text`
/// stands for the address and length of `text`.
pub fn install(body: &str, text: &str) -> Scratch {
    let place = format!("(i32.const 1024) (i32.const {})", text.len());
    let escaped: String = text.bytes().map(|byte| format!("\\{byte:02x}")).collect();
    let wat = include_str!("guest.wat")
        .replace("BODY", &body.replace("$text", &place))
        .replace("TEXT", &escaped);
    let scratch = Scratch::new();
    scratch.write("guest.wasm", wat::parse_str(wat).unwrap());
    scratch.manifests(&["a.yaml"]);
    scratch
}
