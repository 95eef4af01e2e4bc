//! An engine's streams, as the driver sees them used.

use std::{ptr, thread};

use rstest::rstest;
use scull_cuda_shim::driver::{
    Handle, cuStreamBeginCapture_v2, cuStreamEndCapture, cuThreadExchangeStreamCaptureMode,
};
use scull_memory::{Allocator, Buffer, ForeignMemory, Stream, StreamCopyFrom};
use scull_platform::{Error, Gpu};

use super::scenario::{scenario, two_cards};
use super::workload::launch;

#[rstest]
#[case::null(0, 0)]
#[case::legacy(1, 1)]
#[case::per_thread(2, 1)]
fn a_default_stream_is_used_as_given_on_its_own_thread(
    #[case] handle: usize,
    #[case] elsewhere: usize,
) {
    scenario(two_cards(), |driver| {
        driver.allow_default_streams();
        let gpu = Gpu::new(1)?;
        // SAFETY: a default stream always exists.
        let stream = unsafe { Stream::from_raw(&gpu, handle) }?;
        let mut buffer = Buffer::empty_for(&gpu, 2, &stream)?;
        buffer.view_mut().fill_on(7_u32, &stream)?;
        assert_eq!(driver.default_streams_used(), [handle]);

        thread::scope(|scope| scope.spawn(|| launch(&stream, "scale")).join().unwrap())?;
        assert_eq!(driver.default_streams_used(), [elsewhere]);

        drop(stream);
        assert_eq!(buffer.to_vec()?, [7, 7]);
        assert_eq!(driver.default_streams_used(), [0; 0]);
        assert_eq!(driver.current_context(), None);
        Ok(())
    });
}

#[test]
fn a_foreign_stream_is_left_to_its_engine() {
    scenario(two_cards(), |driver| {
        let gpu = Gpu::first()?;
        let (backend, theirs) = (gpu.device().backend(), Buffer::from_slice(&gpu, &[1_u8, 2])?);
        let raw = backend.create_stream(0)?;
        // SAFETY: the stream is destroyed only after its last use, and `theirs` is left alone.
        let (stream, input) = unsafe {
            let stream = Stream::from_raw(&gpu, raw.handle)?;
            let memory = ForeignMemory::new(theirs.view().address()).shared_with(&stream);
            (stream, Buffer::<u8, _>::from_raw(&gpu, memory, 2)?)
        };
        let mut copy = Buffer::empty_for(&gpu, 2, &stream)?;

        // SAFETY: the stream is live. Ending the capture would fail if a call had spoilt it.
        unsafe {
            backend.begin_capture(raw)?;
            assert!(matches!(copy.copy_from_on(&input, &stream), Err(Error::Unsupported { .. })));
            backend.destroy_graph(backend.end_capture(raw)?)?;
        }
        copy.copy_from_on(&input, &stream)?;
        drop((input, stream));
        assert_eq!(driver.devices_called("cuStreamDestroy_v2"), [0; 0]);
        // SAFETY: nothing uses it any more.
        unsafe { backend.destroy_stream(raw) }?;
        assert_eq!(copy.to_vec()?, [1, 2]);
        Ok(())
    });
}

#[test]
fn the_first_op_leaves_an_engines_global_capture_whole() {
    const GLOBAL: u32 = 0;
    scenario(two_cards(), |driver| {
        let gpu = Gpu::first()?;
        let raw = gpu.device().backend().create_stream(0)?;
        let (handle, _guard) = (raw.handle as Handle, gpu.device().guard()?);
        let (mut graph, mut mode) = (ptr::null_mut(), GLOBAL);
        let no_memory = |bytes| Err(Error::out_of_memory("the engine", bytes, 0, 0, None));
        // SAFETY: the stream is never destroyed, and the results go to locals.
        unsafe {
            assert_eq!(cuStreamBeginCapture_v2(handle, GLOBAL), 0);
            let (stream, _) = Stream::from_raw_with_allocator(&gpu, raw.handle, no_memory)?;
            launch(&stream, "scale")?;
            assert_eq!(cuStreamEndCapture(handle, &mut graph), 0);
            assert_eq!(cuThreadExchangeStreamCaptureMode(&mut mode), 0);
        }
        assert_eq!(driver.devices_called("cuMemHostAlloc"), [0]);
        assert_eq!(mode, GLOBAL, "the thread's own mode is back");
        Ok(())
    });
}

#[test]
fn waiting_and_freeing_leave_an_engines_global_capture_on_another_stream_whole() {
    const GLOBAL: u32 = 0;
    scenario(two_cards(), |_| {
        let gpu = Gpu::first()?;
        let (device, backend) = (gpu.device(), gpu.device().backend());
        let (captured, other) = (backend.create_stream(0)?, backend.create_stream(0)?);
        let (event, _guard) = (backend.create_event(0)?, device.guard()?);
        drop(Buffer::<u8, _>::empty(&gpu, 1)?);
        // SAFETY: the streams and the event are never destroyed, and the graph goes to a local.
        unsafe {
            backend.record_event(event, other)?;
            assert_eq!(cuStreamBeginCapture_v2(captured.handle as Handle, GLOBAL), 0);
            assert!(backend.query_event(event)? && backend.query_stream(other)?);
            backend.synchronize_event(event)?;
            backend.synchronize_stream(other)?;
            Allocator::of(&gpu).trim()?;
            assert_eq!(cuStreamEndCapture(captured.handle as Handle, &mut ptr::null_mut()), 0);
        }
        assert_eq!(Allocator::of(&gpu).stats().reserved, 0);
        Ok(())
    });
}
