//! Copies and fills.

use anyhow::Result;
use scull_platform::backend::{Pattern, PitchedRows};

use super::{SOON, needs_two_devices, poll};
use crate::rig::{Relay, Rig, expect_bytes, noise};

const BYTES: usize = 1024;
/// The destination's offset, the source's offset, and the length.
const RANGES: [(usize, usize, usize); 5] =
    [(0, 0, 1), (1, 2, 3), (257, 5, 511), (256, 512, 256), (BYTES - 7, BYTES - 9, 7)];

pub(super) fn directions(rig: &Rig) -> Result<()> {
    for device in rig.numbers() {
        let stream = rig.stream(device)?;
        // Neither way to wait has been checked yet, and a copy must not get the blame for one.
        let copy = |dst, src| {
            rig.copy(stream, dst, src)?;
            rig.synchronize_stream(stream)?;
            poll("after synchronize_stream, query_stream", SOON, || rig.query_stream(stream))
        };
        for bytes in [1, 4096, (256 << 10) + 3] {
            let data = noise(device, bytes);
            let expect_in = |block, what| {
                let host = rig.pinned(device, &vec![0; bytes])?;
                copy(host, block)?;
                expect_bytes(what, &host.read(), &data)
            };
            let (first, second) = (rig.on_device(device, bytes)?, rig.on_device(device, bytes)?);
            copy(first, rig.pinned(device, &data)?)?;
            expect_in(first, "host to device, and then device to host")?;
            copy(second, first)?;
            expect_in(second, "within the device")?;
        }
    }
    Ok(())
}

fn after_copy(dst: &[u8], src: &[u8], (to, from, bytes): (usize, usize, usize)) -> Vec<u8> {
    [&dst[..to], &src[from..from + bytes], &dst[to + bytes..]].concat()
}

pub(super) fn ranges(rig: &Rig) -> Result<()> {
    let (stream, old, new) = (rig.stream(rig.last())?, noise(1, BYTES), noise(2, BYTES));
    let (on_host, on_device) = (rig.pinned(rig.last(), &new)?, rig.upload(stream, &new)?);
    for range @ (to, from, bytes) in RANGES {
        let expected = after_copy(&old, &new, range);
        for (what, src) in [("host to device", on_host), ("within the device", on_device)] {
            let dst = rig.upload(stream, &old)?;
            rig.copy(stream, dst.part(to..to + bytes), src.part(from..from + bytes))?;
            expect_bytes(what, &rig.download(stream, dst)?, &expected)?;
        }
        let dst = rig.pinned(rig.last(), &old)?;
        rig.copy(stream, dst.part(to..to + bytes), on_device.part(from..from + bytes))?;
        rig.synchronize_stream(stream)?;
        expect_bytes("device to host", &dst.read(), &expected)?;
    }
    rig.copy(stream, on_device.part(600..900), on_device.part(1..301))?;
    let expected = after_copy(&new, &new, (600, 1, 300));
    expect_bytes("within one allocation", &rig.download(stream, on_device)?, &expected)
}

pub(super) fn rows(rig: &Rig) -> Result<()> {
    let (stream, old, new) = (rig.stream(rig.last())?, noise(1, BYTES), noise(2, BYTES));
    let (on_host, on_device) = (rig.pinned(rig.last(), &new)?, rig.upload(stream, &new)?);
    let (to, from) = (3, 1);
    for (count, bytes, dst_pitch, src_pitch) in [(1, 5, 5, 9), (7, 3, 11, 3), (4, 128, 128, 255)] {
        let rows = PitchedRows { count, bytes, dst_pitch, src_pitch };
        let expected = (0..count).fold(old.clone(), |dst, row| {
            after_copy(&dst, &new, (to + row * dst_pitch, from + row * src_pitch, bytes))
        });
        let dst = rig.upload(stream, &old)?;
        rig.copy_2d(stream, dst.part(to..BYTES), on_host.part(from..BYTES), rows)?;
        expect_bytes(&format!("{rows:?} to the device"), &rig.download(stream, dst)?, &expected)?;
        let dst = rig.pinned(rig.last(), &old)?;
        rig.copy_2d(stream, dst.part(to..BYTES), on_device.part(from..BYTES), rows)?;
        rig.synchronize_stream(stream)?;
        expect_bytes(&format!("{rows:?} to the host"), &dst.read(), &expected)?;
    }
    Ok(())
}

pub(super) fn peers(rig: &Rig) -> Result<()> {
    needs_two_devices(rig)?;
    let streams = rig.numbers().map(|device| rig.stream(device)).collect::<Result<Vec<_>>>()?;
    let (old, new) = (noise(1, BYTES), noise(2, BYTES));
    let range @ (to, from, bytes) = RANGES[2];
    for &sender in &streams {
        let src = rig.upload(sender, &new)?;
        for &receiver in streams.iter().filter(|other| other.device != sender.device) {
            for stream in [sender, receiver] {
                let dst = rig.upload(receiver, &old)?;
                rig.copy(stream, dst.part(to..to + bytes), src.part(from..from + bytes))?;
                rig.synchronize_stream(stream)?;
                let [a, b, c] = [sender, receiver, stream].map(|stream| stream.device);
                let what = format!("from device {a} to {b}, on a stream of {c}");
                expect_bytes(&what, &rig.download(receiver, dst)?, &after_copy(&old, &new, range))?;
            }
        }
    }
    Ok(())
}

pub(super) fn peer_order(rig: &Rig) -> Result<()> {
    needs_two_devices(rig)?;
    Relay::rounds(rig, rig.last(), |relay| {
        let (stream, abroad) = (relay.stream, rig.on_device(0, relay.on_device.len())?);
        relay.send_late()?;
        rig.copy(stream, abroad, relay.on_device)?;
        rig.fill(stream, relay.on_device, Pattern::U8(0))?;
        rig.copy(stream, relay.on_device, abroad)?;
        relay.fetch_on(stream)?;
        rig.synchronize_stream(stream)?;
        relay.expect_arrived("after a trip to another device")
    })
}

pub(super) fn fills(rig: &Rig) -> Result<()> {
    let patterns: [(Pattern, &[u8]); 3] = [
        (Pattern::U8(0xF1), &[0xF1]),
        (Pattern::U16(0xF1E2), &0xF1E2_u16.to_ne_bytes()),
        (Pattern::U32(0xF1E2_D3C4), &0xF1E2_D3C4_u32.to_ne_bytes()),
    ];
    let old = noise(3, BYTES);
    for device in rig.numbers() {
        let stream = rig.stream(device)?;
        for (pattern, unit) in patterns {
            for (first, count) in [(0, BYTES / unit.len()), (1, 1), (3, 101)] {
                let (to, bytes) = (first * unit.len(), count * unit.len());
                let block = rig.upload(stream, &old)?;
                rig.fill(stream, block.part(to..to + bytes), pattern)?;
                let expected = after_copy(&old, &unit.repeat(count), (to, 0, bytes));
                let what = format!("{count} of {pattern:x?} at offset {to}");
                expect_bytes(&what, &rig.download(stream, block)?, &expected)?;
            }
        }
    }
    Ok(())
}
