//! Stream capture and graphs.

use std::thread::{self, ThreadId};

use crate::code::{
    ILLEGAL_STATE, INVALID_VALUE, STREAM_CAPTURE_INVALIDATED, STREAM_CAPTURE_UNSUPPORTED,
    STREAM_CAPTURE_WRONG_THREAD,
};
use crate::state::{Handle, Out, Outcome, State, require};
use crate::work::Work;

const MODE_GLOBAL: u32 = 0;
const MODE_RELAXED: u32 = 2;

const STATUS_NONE: u32 = 0;
const STATUS_ACTIVE: u32 = 1;
const STATUS_INVALIDATED: u32 = 2;

pub(crate) struct Capture {
    /// `None` once a broken rule has invalidated the capture.
    pub(crate) work: Option<Vec<Work>>,
    mode: u32,
    thread: ThreadId,
}

pub(crate) struct Graph {
    work: Vec<Work>,
    context: Handle,
    is_executable: bool,
}

impl State {
    pub(crate) fn begin_capture(&mut self, stream: Handle, mode: u32) -> Outcome {
        require(mode <= MODE_RELAXED, INVALID_VALUE)?;
        let capture = &mut self.stream(stream)?.capture;
        require(capture.is_none(), ILLEGAL_STATE)?;
        *capture = Some(Capture { work: Some(Vec::new()), mode, thread: thread::current().id() });
        Ok(())
    }

    pub(crate) fn capture_status(&mut self, stream: Handle, status: Out<u32>) -> Outcome {
        status.set(match &self.stream(stream)?.capture {
            None => STATUS_NONE,
            Some(Capture { work: Some(_), .. }) => STATUS_ACTIVE,
            Some(_) => STATUS_INVALIDATED,
        })
    }

    pub(crate) fn end_capture(&mut self, stream: Handle, graph: Out<Handle>) -> Outcome {
        let capture = self.stream(stream)?.capture.take().ok_or(ILLEGAL_STATE)?;
        let may_end = capture.mode == MODE_RELAXED || capture.thread == thread::current().id();
        require(may_end, STREAM_CAPTURE_WRONG_THREAD)?;
        let Some(work) = capture.work else {
            return graph.set(0).and(Err(STREAM_CAPTURE_INVALIDATED));
        };
        graph.set(self.add_graph(Graph { work, context: self.context()?, is_executable: false }))
    }

    /// # Safety
    /// `mode` can be read and written.
    pub(crate) unsafe fn exchange_capture_mode(&mut self, mode: *mut u32) -> Outcome {
        // SAFETY: the caller vouches for it.
        let mode = unsafe { &mut *mode };
        require(*mode <= MODE_RELAXED, INVALID_VALUE)?;
        *mode = self.capture_modes.insert(thread::current().id(), *mode).unwrap_or(MODE_GLOBAL);
        Ok(())
    }

    /// For a call that allocates, frees, waits or asks whether work has ended. A capture that is not
    /// relaxed forbids it on its own thread, and a global one on all. A thread that has relaxed its
    /// own mode is free of both.
    pub(crate) fn check_captures_allow_it(&mut self) -> Outcome {
        if self.capture_modes.get(&thread::current().id()) == Some(&MODE_RELAXED) {
            return Ok(());
        }
        let forbids = |capture: &Capture| {
            capture.mode == MODE_GLOBAL
                || (capture.mode != MODE_RELAXED && capture.thread == thread::current().id())
        };
        self.streams
            .values_mut()
            .filter(|stream| stream.capture.as_ref().is_some_and(forbids))
            .try_for_each(|stream| stream.refuse_in_capture(STREAM_CAPTURE_UNSUPPORTED))
    }

    fn add_graph(&mut self, graph: Graph) -> Handle {
        let handle = self.new_handle();
        self.graphs.insert(handle, graph);
        handle
    }

    fn graph(&self, graph: Handle, is_executable: bool) -> Outcome<&Graph> {
        self.graphs.get(&graph).filter(|it| it.is_executable == is_executable).ok_or(INVALID_VALUE)
    }

    pub(crate) fn instantiate(
        &mut self,
        executable: Out<Handle>,
        graph: Handle,
        flags: u64,
    ) -> Outcome {
        require(flags == 0, INVALID_VALUE)?;
        let template = self.graph(graph, false)?;
        let graph = Graph { work: template.work.clone(), is_executable: true, ..*template };
        executable.set(self.add_graph(graph))
    }

    pub(crate) fn launch_graph(&mut self, executable: Handle, stream: Handle) -> Outcome {
        self.stream(stream)?.refuse_in_capture(STREAM_CAPTURE_UNSUPPORTED)?;
        let graph = self.graph(executable, true)?;
        require(graph.context == self.context()?, INVALID_VALUE)?;
        graph.work.clone().iter().try_for_each(|work| self.run(work))
    }

    pub(crate) fn destroy_template(&mut self, graph: Handle) -> Outcome {
        self.destroy_graph(graph, false)
    }

    pub(crate) fn destroy_executable(&mut self, executable: Handle) -> Outcome {
        self.destroy_graph(executable, true)
    }

    fn destroy_graph(&mut self, graph: Handle, is_executable: bool) -> Outcome {
        self.graph(graph, is_executable)?;
        self.graphs.remove(&graph);
        Ok(())
    }
}
