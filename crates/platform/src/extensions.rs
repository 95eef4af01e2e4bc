//! One value of each type, found without a lock.

use std::any::Any;
use std::sync::OnceLock;

/// A list that only grows, so a reference into it lasts as long as the list.
#[derive(Default)]
pub(crate) struct Extensions(OnceLock<Box<Node>>);

struct Node {
    value: Box<dyn Any + Send + Sync>,
    rest: Extensions,
}

impl Extensions {
    pub(crate) fn get_or_insert<T: Any + Send + Sync>(&self, create: impl Fn() -> T) -> &T {
        let mut list = self;
        loop {
            let Some(node) = list.0.get() else {
                // Made outside the cell, since `create` may ask for another extension.
                let _ =
                    list.0.set(Box::new(Node { value: Box::new(create()), rest: Self::default() }));
                continue;
            };
            match node.value.downcast_ref() {
                Some(value) => return value,
                None => list = &node.rest,
            }
        }
    }
}
