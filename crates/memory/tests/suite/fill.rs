//! Filling, with elements of every size.

use std::fmt::Debug;

use anyhow::Result;
use bytemuck::Pod;
use rstest::rstest;
use scull_memory::{Buffer, Error};
use scull_platform::Place;

use super::rig::{MIB, Rig, assert_fails, real, simulated};

/// Fills `count` elements at each offset that their type allows, between bytes that must stay.
fn fills<T: Pod + Debug>(rig: &Rig, value: T, count: usize) -> Result<()> {
    let (stream, filled) = (rig.stream()?, bytemuck::bytes_of(&value).repeat(count));
    for place in [Place::Cpu, rig.pinned(), rig.place()] {
        for offset in (0..4).map(|step| step * align_of::<T>()) {
            let expected = [&vec![0; offset][..], &filled, &[0; 9]].concat();
            let mut buffer = Buffer::<u8>::zeros(&place, expected.len())?;
            let mut range = buffer.slice_mut(offset..offset + filled.len())?.cast::<T>()?;
            if place.is_host() || offset == 0 {
                range.fill(value)?;
            } else {
                range.fill_on(value, &stream)?;
            }
            assert!(buffer.to_vec()? == expected, "{count} of {value:?} at {offset} on {place}");
        }
    }
    Ok(())
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real())]
fn elements_of_any_size_fill_exactly_their_range(#[case] rig: Rig) -> Result<()> {
    for count in [0, 1, 2, 37, 256] {
        fills(&rig, 7_u8, count)?;
        fills(&rig, 0x0102_u16, count)?;
        fills(&rig, -1.5_f32, count)?;
        fills(&rig, 0x0102_0304_0506_0708_u64, count)?;
        fills(&rig, -1_i64, count)?;
        fills(&rig, 0x0102_0304_0102_0304_u64, count)?;
        fills(&rig, [1_u8, 2], count)?;
        fills(&rig, [1_u8, 2, 1], count)?;
        fills(&rig, [1_u8, 2, 3, 4], count)?;
        fills(&rig, [1_u8, 2, 3, 4, 5, 6, 7], count)?;
        fills(&rig, [1_u16, 2, 1], count)?;
        fills(&rig, [1_u32, 2, 3, 4, 5], count)?;
    }
    // The host splits this one over threads, at a size that the element does not divide.
    fills(&rig, [1_u8, 2, 3], MIB)?;
    rig.check()
}

#[test]
fn host_memory_has_no_fill_on_a_stream() -> Result<()> {
    let rig = simulated();
    for place in [Place::Cpu, rig.pinned()] {
        let mut buffer = Buffer::<u8>::empty(&place, 4)?;
        assert_fails!(buffer.view_mut().fill_on(1, &rig.stream()?), Error::Mismatch { .. });
    }
    rig.check()
}
