//! Ranges, lengths, unwritten memory and foreign memory.

use std::ops::Bound;

use anyhow::Result;
use rstest::rstest;
use scull_memory::{Allocator, Buffer, CopyFrom, Error, StreamCopyFrom};
use scull_platform::{Cpu, Gpu, Pinned, Place};

use super::kernels::mix;
use super::rig::{Rig, assert_fails, real, real_alone, simulated};

#[test]
fn a_bad_range_is_an_error() -> Result<()> {
    let mut buffer = Buffer::from_slice(&Cpu, &[0_u64, 1, 2, 3])?;
    assert_eq!(buffer.slice(1..)?.slice(1..=1)?.to_vec()?, [2]);
    assert!(buffer.slice(4..)?.is_empty());
    assert_fails!(buffer.slice(..5), Error::OutOfRange { value: 5, count: 4, .. });
    assert_fails!(buffer.slice_mut(5..), Error::OutOfRange { value: 5, count: 4, .. });
    assert_fails!(buffer.slice(1..)?.slice(..4), Error::OutOfRange { count: 3, .. });
    assert_fails!(buffer.slice(..=usize::MAX), Error::OutOfRange { .. });
    assert_fails!(buffer.slice(usize::MAX / 8 + 1..), Error::OutOfRange { .. });
    let (past_all, backwards) = (Bound::Excluded(usize::MAX), Bound::Excluded(2));
    assert_fails!(buffer.slice((past_all, Bound::Unbounded)), Error::OutOfRange { .. });
    assert_fails!(buffer.slice((Bound::Included(3), backwards)), Error::InvalidArgument { .. });
    Ok(())
}

#[test]
fn a_cast_needs_whole_aligned_elements() -> Result<()> {
    let buffer = Buffer::from_slice(&Cpu, &[7_u32; 3])?.into_bytes();
    assert_eq!(buffer.slice(4..)?.cast::<u32>()?.to_vec()?, [7; 2]);
    assert_fails!(buffer.slice(1..5)?.cast::<u32>(), Error::InvalidArgument { .. });
    assert_fails!(buffer.view().cast::<u64>(), Error::InvalidArgument { .. });
    Ok(())
}

#[test]
fn a_run_time_place_is_checked_before_it_becomes_a_type_or_is_borrowed() -> Result<()> {
    let rig = simulated();
    let mut buffer = rig.upload(&[1])?;
    assert_fails!(buffer.read(), Error::Mismatch { .. });
    assert_fails!(buffer.write(), Error::Mismatch { .. });
    let buffer = buffer.try_into_place::<Pinned>().unwrap_err();
    assert_eq!(buffer.try_into_place::<Gpu>().unwrap().into_any_place().to_vec()?, [1]);
    rig.check()
}

/// Running out of memory empties the cache, and that waits for other tests' work.
#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real_alone())]
fn a_huge_length_is_an_error(#[case] rig: Rig) -> Result<()> {
    const LONGEST: usize = isize::MAX as usize;
    for place in [Place::Cpu, rig.pinned(), rig.place()] {
        assert_fails!(Buffer::<u64>::empty(&place, usize::MAX / 4), Error::InvalidArgument { .. });
        assert_fails!(Buffer::<u8>::zeros(&place, LONGEST + 1), Error::InvalidArgument { .. });
        for len in [LONGEST / 16, LONGEST - 300, LONGEST] {
            let refused = Buffer::<u8>::zeros(&place, len);
            assert_fails!(refused, Error::OutOfMemory { requested, .. } if requested == len);
        }
        assert!(Allocator::of(&place).stats().peak_reserved < LONGEST / 16);
        assert_eq!(Buffer::from_slice(&place, &[1, 2])?.to_vec()?, [1, 2]);
    }
    rig.check()
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real())]
fn only_a_write_of_all_of_it_makes_a_buffer_usable(#[case] rig: Rig) -> Result<()> {
    let other = simulated();
    let places = [Place::Cpu, rig.pinned(), rig.place(), other.place()];
    for (place, partner) in places.iter().flat_map(|a| places.iter().map(move |b| (a, b))) {
        let mut written = Buffer::from_slice(partner, &[1_u32; 4])?;
        let mut buffer = Buffer::empty(place, 4)?;
        assert_fails!(written.copy_from(&buffer), Error::Unwritten { .. });
        assert_fails!(Buffer::empty(partner, 4)?.copy_from(&buffer), Error::Unwritten { .. });
        let partly = buffer.slice_mut(1..)?.copy_from(&written.slice(1..)?);
        assert_fails!(partly, Error::Unwritten { .. });
        assert_fails!(buffer.slice_mut(..3)?.fill(1), Error::Unwritten { .. });
        assert_fails!(buffer.copy_from(&[1; 3]), Error::Mismatch { .. });
        buffer.slice_mut(..0)?.fill(1)?;
        assert!(buffer.slice(..0)?.to_vec()?.is_empty());
        assert_fails!(buffer.to_vec(), Error::Unwritten { .. });

        buffer.slice_mut(0..4)?.copy_from(&written)?;
        assert_eq!(buffer.to_vec()?, [1; 4]);
    }
    let (mut buffer, source) = (Buffer::empty(&rig.place(), 1)?, rig.upload(&[1])?);
    assert_fails!(
        mix(buffer.view_mut(), source.view(), 0, &rig.stream()?),
        Error::Unwritten { .. }
    );
    rig.check().and(other.check())
}

#[test]
fn a_host_write_never_shows_the_last_owners_data() -> Result<()> {
    let rig = simulated();
    for place in [Place::Cpu, rig.pinned()] {
        drop(Buffer::from_slice(&place, &[9_u8; 100])?);
        let mut buffer = Buffer::<u8>::empty(&place, 100)?;
        assert_fails!(buffer.read(), Error::Unwritten { .. });
        assert_fails!(buffer.slice_mut(1..)?.write(), Error::Unwritten { .. });
        assert_eq!(*buffer.write()?, [0; 100]);
    }
    rig.check()
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real())]
fn foreign_memory_is_ordered_and_never_freed(#[case] rig: Rig) -> Result<()> {
    let owner = rig.upload(&[1, 2, 3, 4])?;
    let address = owner.slice(1..)?.address();
    // SAFETY: the upload has ended, and `owner` is left alone until after `synchronize`.
    let mut foreign = unsafe { Buffer::<u32>::from_raw(&rig.place(), address, 2) }?;
    assert_eq!(foreign.to_vec()?, [2, 3]);
    foreign.copy_from_on(&[5, 6], &rig.late_stream()?)?;
    foreign.slice_mut(1..)?.fill_on(7, &rig.stream()?)?;
    foreign.synchronize()?;
    drop(foreign);
    let _heir = rig.upload(&[0; 2])?;
    assert_eq!(owner.to_vec()?, [1, 5, 7, 4]);
    rig.check()
}

#[test]
fn a_foreign_address_is_checked_as_far_as_it_can_be() -> Result<()> {
    // SAFETY: each call is refused or has no elements, so no address is ever used.
    let wrap = |address, len| unsafe { Buffer::<u32, Cpu>::from_raw(&Cpu, address, len) };
    assert!(wrap(0, 0)?.read()?.is_empty());
    assert_fails!(wrap(0, 1), Error::InvalidArgument { .. });
    assert_fails!(wrap(4098, 1), Error::InvalidArgument { .. });
    assert_fails!(wrap(4096, usize::MAX), Error::InvalidArgument { .. });
    Ok(())
}
