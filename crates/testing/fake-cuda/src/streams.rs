//! Streams and events.

use crate::capture::Capture;
use crate::code::{
    CAPTURED_EVENT, INVALID_HANDLE, INVALID_VALUE, NOT_SUPPORTED, STREAM_CAPTURE_ISOLATION,
    STREAM_CAPTURE_UNSUPPORTED,
};
use crate::state::{Handle, Out, Outcome, State, require};

const STREAM_FLAGS: u32 = 0b1;
const EVENT_FLAGS: u32 = 0b111;
const EVENT_DISABLE_TIMING: u32 = 0b10;
/// The null stream, `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD`.
const DEFAULT_STREAMS: [Handle; 3] = [0, 1, 2];

pub(crate) struct Stream {
    context: Handle,
    flags: u32,
    pub(crate) capture: Option<Capture>,
}

pub(crate) struct Event {
    context: Handle,
    /// The stream of its latest record, if that was capturing.
    captured_on: Option<Handle>,
    /// The stream of its latest record.
    pub(crate) recorded_on: Option<Handle>,
}

impl Stream {
    /// For a call that a capturing stream does not allow. It invalidates the capture.
    pub(crate) fn refuse_in_capture(&mut self, code: u32) -> Outcome {
        let Some(capture) = &mut self.capture else { return Ok(()) };
        capture.work = None;
        Err(code)
    }
}

impl State {
    /// A stream of the current context.
    pub(crate) fn stream(&mut self, stream: Handle) -> Outcome<&mut Stream> {
        if DEFAULT_STREAMS.contains(&stream) {
            if let Some(used) = &mut self.default_streams {
                used.insert(stream);
                let context = self.context()?;
                self.streams.insert(stream, Stream { context, flags: 0, capture: None });
            } else {
                self.flag("the null stream was used");
            }
        }
        let context = self.context()?;
        self.streams.get_mut(&stream).filter(|it| it.context == context).ok_or(INVALID_HANDLE)
    }

    fn event(&mut self, event: Handle) -> Outcome<&mut Event> {
        self.events.get_mut(&event).ok_or(INVALID_HANDLE)
    }

    pub(crate) fn create_stream(&mut self, stream: Out<Handle>, flags: u32) -> Outcome {
        require(flags & !STREAM_FLAGS == 0, INVALID_VALUE)?;
        let (context, handle) = (self.context()?, self.new_handle());
        self.streams.insert(handle, Stream { context, flags, capture: None });
        stream.set(handle)
    }

    pub(crate) fn destroy_stream(&mut self, stream: Handle) -> Outcome {
        self.stream(stream)?;
        self.streams.remove(&stream);
        Ok(())
    }

    pub(crate) fn stream_flags(&mut self, stream: Handle, flags: Out<u32>) -> Outcome {
        flags.set(self.stream(stream)?.flags)
    }

    /// A query or a synchronize. All work has run already.
    pub(crate) fn await_stream(&mut self, stream: Handle) -> Outcome {
        self.stream(stream)?.refuse_in_capture(STREAM_CAPTURE_UNSUPPORTED)?;
        self.check_captures_allow_it()
    }

    /// It invalidates every capture in the context.
    pub(crate) fn await_context(&mut self) -> Outcome {
        let (context, mut outcome) = (self.context()?, Ok(()));
        for stream in self.streams.values_mut().filter(|stream| stream.context == context) {
            outcome = outcome.and(stream.refuse_in_capture(STREAM_CAPTURE_UNSUPPORTED));
        }
        outcome
    }

    pub(crate) fn record_context(&mut self, context: Handle, event: Handle) -> Outcome {
        require(
            context == self.context()? && context == self.event(event)?.context,
            INVALID_HANDLE,
        )?;
        self.await_context()
    }

    pub(crate) fn create_event(&mut self, event: Out<Handle>, flags: u32) -> Outcome {
        require(flags & !EVENT_FLAGS == 0, INVALID_VALUE)?;
        if flags & EVENT_DISABLE_TIMING == 0 {
            self.flag("the event keeps time, which slows every wait");
        }
        let (context, handle) = (self.context()?, self.new_handle());
        self.events.insert(handle, Event { context, captured_on: None, recorded_on: None });
        event.set(handle)
    }

    pub(crate) fn destroy_event(&mut self, event: Handle) -> Outcome {
        self.events.remove(&event).map(drop).ok_or(INVALID_HANDLE)
    }

    pub(crate) fn record_event(&mut self, event: Handle, stream: Handle) -> Outcome {
        let found = self.stream(stream)?;
        let (context, is_capturing) = (found.context, found.capture.is_some());
        let event = self.event(event)?;
        require(event.context == context, INVALID_HANDLE)?;
        event.captured_on = is_capturing.then_some(stream);
        event.recorded_on = Some(stream);
        Ok(())
    }

    /// The event may be of any context.
    pub(crate) fn wait_event(&mut self, stream: Handle, event: Handle, flags: u32) -> Outcome {
        require(flags == 0, INVALID_VALUE)?;
        // The driver would draw this stream into the capture, which is not modelled.
        require(self.event(event)?.captured_on.is_none(), NOT_SUPPORTED)?;
        self.stream(stream)?.refuse_in_capture(STREAM_CAPTURE_ISOLATION)
    }

    /// A query or a synchronize.
    pub(crate) fn await_event(&mut self, event: Handle) -> Outcome {
        let Some(stream) = self.event(event)?.captured_on else {
            return self.check_captures_allow_it();
        };
        let stream = self.streams.get_mut(&stream).ok_or(CAPTURED_EVENT)?;
        stream.refuse_in_capture(CAPTURED_EVENT).and(Err(CAPTURED_EVENT))
    }
}
