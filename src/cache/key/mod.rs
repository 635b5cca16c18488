//! The I/O-free parts of a cache key: its components, and the set of paths that a trace found.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod anchors;
mod component_id;
mod components;
pub mod path_set;
mod roots;

pub use self::anchors::{Anchors, PathRelocator};
pub use self::component_id::ComponentId;
pub use self::components::KeyComponents;
pub use self::roots::CheckoutRoots;
