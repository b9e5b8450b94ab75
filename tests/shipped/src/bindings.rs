//! The host's side of the WIT, as wasmtime generates it.

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "packing-provisioner",
    imports: { default: trappable },
});
