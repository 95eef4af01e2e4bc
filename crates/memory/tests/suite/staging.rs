//! Copies that go through pinned chunks.

use anyhow::Result;
use rstest::rstest;
use scull_memory::{Allocator, Buffer, CopyFrom, StreamCopyFrom};
use scull_platform::Cpu;

use super::rig::{MIB, Rig, pattern, real, real_alone, simulated};

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real())]
fn sizes_around_each_chunk_and_lane_boundary_arrive(#[case] rig: Rig) -> Result<()> {
    let (bytes, stream) = (pattern(33 * MIB), rig.stream()?);
    // Chunks and lanes change at powers of two, whichever those are.
    let sizes = (16..=25).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
    for (shift, size) in sizes.chain([1, 3 * MIB + 5, 13 * MIB - 7]).enumerate() {
        let sent = &bytes[shift..shift + size];
        let (mut buffer, mut received) = (Buffer::empty(&rig.place(), size)?, vec![0; size]);
        buffer.copy_from_on(sent, &stream)?;
        received.copy_from(&buffer)?;
        assert!(received == sent, "{size} bytes");
    }
    rig.check()
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real())]
fn a_large_range_crosses_platforms_and_leaves_its_neighbours(#[case] rig: Rig) -> Result<()> {
    let (other, size) = (simulated(), 17 * MIB + 3);
    let mut expected = vec![0; size + 2];
    expected[1..=size].copy_from_slice(&pattern(size));
    let mut previous = Buffer::from_slice(&rig.place(), &expected)?;
    for place in [other.place(), rig.pinned(), Cpu.into(), other.place(), rig.place()] {
        let mut next = Buffer::zeros(&place, size + 2)?;
        next.slice_mut(1..=size)?.copy_from(&previous.slice(1..=size)?)?;
        assert!(next.to_vec()? == expected, "to {place}");
        previous = next;
    }
    rig.check().and(other.check())
}

#[rstest]
#[case::sim(simulated())]
#[ignore = "needs a GPU"]
#[case::gpu(real_alone())]
fn staging_memory_does_not_grow_with_the_copy(#[case] rig: Rig) -> Result<()> {
    let pinned = Allocator::of(rig.pinned());
    pinned.trim()?;
    pinned.reset_peaks();
    let before = pinned.stats();
    let mut host = vec![0_u8; 320 * MIB];
    let mut buffer = Buffer::empty(&rig.place(), host.len())?;
    buffer.copy_from_on(&host, &rig.late_stream()?)?;
    host.copy_from(&buffer)?;
    drop(buffer);
    let after = pinned.stats();
    assert!(after.peak_reserved - before.reserved <= 128 * MIB, "{after:?}");
    assert_eq!(after.in_use, before.in_use);
    rig.check()
}
