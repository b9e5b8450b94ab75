//! Write a kitbag provisioner plugin in Rust.
//!
//! A plugin implements [`Provisioner`] and names its type in [`export!`]. It reaches the outside
//! only through [`Host`], so the same code runs natively against [`testing::TestHost`].

#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod component;
mod host;
pub mod manifests;
mod output;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

pub use host::Host;
pub use kitbag_yaml as yaml;
pub use output::{Failure, Hook, HookCleanup, HookEvent, Lifecycle, Metadata, Object, Rendered};
pub use serde_json;

/// One bundle format.
pub trait Provisioner {
    /// Checks that the files are a bundle of this format. Only the bundle's files are meaningful
    /// here: there is no instance yet.
    ///
    /// A failure with a path says "this is my format, and that file is broken", and ends format
    /// detection. One without says "this is not my format".
    fn inspect(host: &dyn Host) -> Result<Metadata, Failure>;

    /// Turns the bundle into the objects of one installation.
    fn render(host: &dyn Host) -> Result<Rendered, Failure>;

    /// The paths of the files that belong to the bundle; `kitbag push` leaves out the others.
    /// These files alone must render as all of them do. As in [`Self::inspect`], there is no
    /// instance.
    fn files(host: &dyn Host) -> Result<Vec<String>, Failure> {
        Ok(host.paths())
    }
}

/// Makes a [`Provisioner`] the component's export. In a native build it only checks the type.
#[macro_export]
macro_rules! export {
    ($provisioner:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::component::Adapter<$provisioner>;
            $crate::component::bindings::export_world!(Exported with_types_in $crate::component::bindings);
        };
        const _: fn(&dyn $crate::Host) -> ::core::result::Result<$crate::Rendered, $crate::Failure> =
            <$provisioner as $crate::Provisioner>::render;
    };
}
