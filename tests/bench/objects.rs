//! Builds the ConfigMaps that the benchmarks install.

use kitbag_test_support::objects::config_map;
use serde_json::Value;

pub fn maps(count: usize) -> Vec<Value> {
    named_maps("m", count)
}

pub fn named_maps(prefix: &str, count: usize) -> Vec<Value> {
    let map = |index| config_map(&format!("{prefix}{index}"), "ours");
    (0..count).map(map).collect()
}
