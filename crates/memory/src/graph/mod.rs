//! Work that is captured once and replayed many times.

mod capture;
mod fault_cell;

use std::fmt;
use std::sync::Arc;

use scull_platform::backend::{AccessMode, RawGraph};
use scull_platform::{Device, Error, Result};

pub(crate) use self::capture::Capture;
pub(crate) use self::fault_cell::FaultCell;
use crate::allocation::Allocation;
use crate::queue::Command;
use crate::region::Region;
use crate::submit::Holder;
use crate::{Access, Queue, Stream};

/// The work that [`Stream::capture`] recorded.
///
/// It keeps every buffer that it touches alive, and works on their contents at the time of each
/// replay. A replay is ordered as one op over all of them.
pub struct Graph {
    device: Device,
    body: Body,
    /// In the order of their addresses, which is the order of their share locks.
    buffers: Vec<(Arc<Allocation>, AccessMode)>,
    fault_cell: Option<FaultCell>,
}

enum Body {
    Native(RawGraph),
    CommandList(Vec<Command>),
}

impl Graph {
    /// The device that it was captured on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Puts the work on a stream of that device, without waiting for it.
    ///
    /// # Errors
    /// [`Error::Borrowed`] if the host holds a conflicting borrow of one of its pinned buffers,
    /// and [`Error::Unwritten`] if it would read a buffer that nothing has written.
    pub fn replay(&self, stream: &Stream) -> Result<()> {
        const OP: &str = "replay";
        let _span = tracing::trace_span!(
            target: "scull::graph",
            "replay",
            device = %self.device,
            stream = stream.trace_id(),
            buffers = self.buffers.len(),
        )
        .entered();
        if stream.device() != &self.device {
            return Err(Error::mismatch(OP, "the stream's device", &self.device, stream.device()));
        }
        let accesses: Vec<Access<'_>> = self
            .buffers
            .iter()
            .map(|(buffer, mode)| Access::new(Region::whole(buffer), *mode))
            .collect();
        stream.live(OP)?.submit(stream, OP, &accesses, Holder::Graph, |queue| self.enqueue(queue))
    }

    fn enqueue(&self, queue: &mut Queue<'_>) -> Result<()> {
        if let Some(cell) = &self.fault_cell {
            // SAFETY: the cell is among the buffers that a replay writes.
            unsafe { cell.point_at(queue) }?;
        }
        let (backend, stream) = (&**self.device.backend(), queue.raw_stream()?);
        match &self.body {
            // SAFETY: the graph is live, and touches only the buffers of this submission.
            Body::Native(graph) => unsafe { backend.launch_graph(stream, *graph) },
            Body::CommandList(commands) => commands.iter().try_for_each(|command| command(queue)),
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let Body::Native(graph) = self.body
            // SAFETY: `self` owns the graph. Replays in flight are not disturbed.
            && let Err(error) = unsafe { self.device.backend().destroy_graph(graph) }
        {
            tracing::warn!(%error, "could not destroy a graph");
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} buffers on {})", self.buffers.len(), self.device)
    }
}
