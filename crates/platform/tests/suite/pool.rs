//! The generic pool.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;

use scull_platform::{ResourcePool, Result};

use super::platforms::injected;

/// Makes 0, 1, 2 and so on.
fn numbers() -> ResourcePool<usize> {
    let next = AtomicUsize::new(0);
    ResourcePool::new(move || Ok(next.fetch_add(1, Ordering::Relaxed)))
}

#[test]
fn the_object_returned_last_is_lent_first() -> Result<()> {
    let pool = numbers();
    let [zero, one, two] = [pool.lease()?, pool.lease()?, pool.lease()?];
    assert_eq!(pool.idle_count(), 0);
    drop([one, two, zero]);
    assert_eq!(pool.idle_count(), 3);
    let again = [pool.lease()?, pool.lease()?, pool.lease()?, pool.lease()?];
    assert_eq!(again.map(|lease| *lease), [0, 2, 1, 3]);
    Ok(())
}

#[test]
fn clones_share_their_objects() -> Result<()> {
    let pool = numbers();
    drop(pool.clone().lease()?);
    assert_eq!((pool.idle_count(), *pool.lease()?), (1, 0));
    Ok(())
}

#[test]
fn a_lease_outlives_its_pool_and_the_last_one_drops_the_objects() -> Result<()> {
    let original = Arc::new(7);
    let source = Arc::downgrade(&original);
    let pool = ResourcePool::new(move || Ok(source.upgrade().unwrap()));
    let (kept, returned) = (pool.lease()?, pool.lease()?);
    drop((returned, pool));
    assert_eq!((**kept, Arc::strong_count(&original)), (7, 3));
    drop(kept);
    assert_eq!(Arc::strong_count(&original), 1);
    Ok(())
}

#[test]
fn a_failed_create_is_returned_and_tried_again() -> Result<()> {
    let attempts = AtomicUsize::new(0);
    let pool = ResourcePool::new(move || match attempts.fetch_add(1, Ordering::Relaxed) {
        0 => Err(injected()),
        attempt => Ok(attempt),
    });
    assert_eq!(pool.lease().unwrap_err(), injected());
    assert_eq!(pool.idle_count(), 0);
    assert_eq!(*pool.lease()?, 1);
    Ok(())
}

#[test]
fn threads_never_share_an_object_and_make_no_spare_ones() {
    const THREADS: usize = 8;
    let (pool, all_hold_one) = (numbers(), Barrier::new(THREADS));
    let hold_one = || {
        let lease = pool.lease().unwrap();
        all_hold_one.wait();
        *lease
    };
    for _ in 0..20 {
        let held: HashSet<usize> = thread::scope(|scope| {
            let threads = [(); THREADS].map(|()| scope.spawn(hold_one));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        assert_eq!(held, (0..THREADS).collect());
    }
}
