//! Threads that must not queue behind each other. If they did, these tests would never end.

use std::sync::mpsc;
use std::thread;

use anyhow::Result;
use rstest::rstest;
use scull_memory::{Access, Buffer, StreamCopyFrom};

use super::kernels::mix;
use super::rig::{Rig, real, simulated};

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
