//! Who holds an object, how an owner labels its objects, and when it may take someone else's.

mod adoption;
mod holder;
mod owner;

pub use self::adoption::Adoption;
pub use self::holder::{Holder, has_owner_reference};
pub use self::owner::{OwnerMetadata, Scope, without_controller};
