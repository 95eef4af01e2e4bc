//! A pool of objects that are costly to make.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;

type Create<T> = Box<dyn Fn() -> Result<T> + Send + Sync>;

struct Shared<T> {
    idle: Mutex<Vec<T>>,
    create: Create<T>,
}

/// Lends objects, and makes a new one only when none is idle. Clones share one pool.
///
/// The object returned last is lent first, as it was left. Objects are dropped with the pool,
/// which every lease keeps alive.
pub struct ResourcePool<T>(Arc<Shared<T>>);

impl<T> ResourcePool<T> {
    /// An empty pool that makes its objects with `create`.
    pub fn new(create: impl Fn() -> Result<T> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared { idle: Mutex::new(Vec::new()), create: Box::new(create) }))
    }

    /// Takes an object until the lease is dropped.
    pub fn lease(&self) -> Result<Lease<T>> {
        // The lock is not held while creating, which can be slow.
        let idle = self.0.idle.lock().pop();
        let object = idle.map_or_else(&self.0.create, Ok)?;
        Ok(Lease { object: Some(object), pool: Arc::clone(&self.0) })
    }

    /// How many objects are waiting to be lent.
    pub fn idle_count(&self) -> usize {
        self.0.idle.lock().len()
    }
}

impl<T> Clone for ResourcePool<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> fmt::Debug for ResourcePool<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourcePool").field("idle", &self.idle_count()).finish()
    }
}

/// An object on loan from a [`ResourcePool`]. It goes back when dropped.
///
/// It gives no `&mut T`, so that an object cannot be swapped into another pool.
pub struct Lease<T> {
    object: Option<T>,
    pool: Arc<Shared<T>>,
}

impl<T> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.object.as_ref().expect("only drop takes the object")
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        self.pool.idle.lock().extend(self.object.take());
    }
}

impl<T: fmt::Debug> fmt::Debug for Lease<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lease").field(&**self).finish()
    }
}
