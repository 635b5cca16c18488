//! Unit tests of the catalogue.

mod anchors;
mod format;
mod selection;
