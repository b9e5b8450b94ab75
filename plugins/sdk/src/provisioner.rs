//! The exports of the `provisioner` world, as one trait.

use crate::{Failure, Host, Metadata, Rendered};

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
