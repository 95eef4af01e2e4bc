//! Who used what, and when: the bookkeeping that every wait is derived from.

mod hazard;
mod stamp;
mod timeline;
mod uses;
mod writer;

pub(crate) use hazard::Hazard;
pub(crate) use stamp::{Stamp, Stamps};
pub(crate) use timeline::{Follower, Lane, Timeline};
pub(crate) use uses::Uses;
pub(crate) use writer::{StreamId, Writer};
