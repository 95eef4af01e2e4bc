//! Threads that share a buffer.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use rstest::rstest;
use scull_memory::{Access, Buffer, StreamCopyFrom};
use scull_platform::backend::Pattern;

use super::kernels::mix;
use super::rig::{Rig, real, simulated};

/// If they queued behind it, the test would never end.
#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real())]
fn a_thread_held_inside_submit_holds_up_no_other(
    #[case] rig: Rig,
    #[values(false, true)] is_in_a_graph: bool,
) -> Result<()> {
    let (rig, held_stream) = (&rig, rig.stream()?);
    let mut shared = rig.upload(&[0; 64])?;
    shared.view_mut().fill_on(1, &held_stream)?;
    if is_in_a_graph {
        held_stream
            .capture(|s| Buffer::empty_for(&rig.place(), 64, s)?.copy_from_on(&shared, s))?;
    }
    let use_shared = || {
        let stream = rig.stream()?;
        for len in 1..=64 {
            let mut own = Buffer::empty_for(&rig.place(), len, &stream)?;
            own.view_mut().fill_on(0, &stream)?;
            mix(own.view_mut(), shared.slice(..len)?, 0, &stream)?;
            assert_eq!(own.to_vec()?, vec![7; len]);
        }
        anyhow::Ok(stream.synchronize()?)
    };
    thread::scope(|scope| {
        let ((entered, has_entered), (release, released)) =
            (mpsc::channel(), mpsc::channel::<()>());
        let hold = move || entered.send(()).is_ok() && released.recv().is_err();
        let accesses = [Access::read(shared.view())];
        // SAFETY: the work puts nothing on the stream.
        let held =
            scope.spawn(move || unsafe { held_stream.submit("hold", &accesses, |_| Ok(hold())) });
        has_entered.recv()?;
        let others = [(); 15].map(|()| scope.spawn(use_shared));
        others.into_iter().try_for_each(|other| other.join().unwrap())?;
        assert!(!held.is_finished());
        drop(release);
        assert!(held.join().unwrap()?);
        rig.check()
    })
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real())]
fn a_read_follows_the_writes_of_both_halves_even_if_they_were_submitted_at_once(
    #[case] rig: Rig,
) -> Result<()> {
    let (mut buffer, slow, quick) = (rig.upload(&[0; 4])?, rig.stream()?, rig.stream()?);
    let ((front, mut back), (entered, has_entered)) =
        (buffer.view_mut().split_at_mut(2)?, mpsc::channel());
    thread::scope(|scope| {
        let other = scope.spawn(|| {
            let access = Access::write(front);
            let address = access.address();
            // SAFETY: the work fills the two words of the access.
            unsafe {
                slow.submit("slow", &[access], |queue| {
                    entered.send(()).unwrap();
                    // Time for the other half's submission to pass this one, if it could.
                    thread::sleep(Duration::from_millis(50));
                    queue.fill(address, Pattern::U32(1), 2)
                })
            }
        });
        has_entered.recv()?;
        back.fill_on(2, &quick)?;
        anyhow::Ok(other.join().unwrap()?)
    })?;
    assert_eq!(buffer.to_vec()?, [1, 1, 2, 2]);
    rig.check()
}
