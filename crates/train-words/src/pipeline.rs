//! Feeds batches to the step. On a device, the next batch uploads while a graph runs this one.

use anyhow::{Context, Result};
use scull_memory::{Buffer, Graph};
use scull_phi::{DType, DenseTensor, DeviceContext, TensorView};
use scull_platform::Pinned;

use crate::batch::Batch;

/// How many steps the host may be ahead of the device.
const SLOTS: usize = 4;

pub(crate) struct Pipeline<'a, B> {
    context: &'a DeviceContext,
    /// Those of each step in turn, and one more.
    batches: B,
    route: Route,
}

enum Route {
    Host,
    Device { upload: DeviceContext, slots: Vec<Slot> },
}

struct Slot {
    pinned: Buffer<i32, Pinned>,
    packed: DenseTensor,
    /// The step whose batch it has.
    holds: Option<u64>,
    has_run: bool,
    graph: Option<Graph>,
}

impl<'a, B: Iterator<Item = Vec<i32>>> Pipeline<'a, B> {
    /// Each packed batch has `len` words.
    pub(crate) fn new(context: &'a DeviceContext, batches: B, len: usize) -> Result<Self> {
        let Some(device) = context.place().device() else {
            return Ok(Self { context, batches, route: Route::Host });
        };
        let upload = DeviceContext::new(device)?;
        let slot = |_| {
            let pinned = Buffer::empty(&Pinned::new(device), len)?;
            let packed = DenseTensor::empty(&upload, DType::I32, &[len])?;
            Ok(Slot { pinned, packed, holds: None, has_run: false, graph: None })
        };
        let slots = (0..SLOTS).map(slot).collect::<Result<_>>()?;
        Ok(Self { context, batches, route: Route::Device { upload, slots } })
    }

    /// Runs `work` on the batch of `step`. It must do the same each time, as a graph stands in for it.
    pub(crate) fn run(
        &mut self,
        step: u64,
        work: impl FnOnce(&DeviceContext, Batch<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut next = || self.batches.next().context("the batches ran out");
        let (upload, slots) = match &mut self.route {
            Route::Host => {
                let packed = next()?;
                let packed = TensorView::new(&packed[..], &[packed.len()])?;
                return work(self.context, Batch::unpack(packed)?);
            }
            Route::Device { upload, slots } => (upload, slots),
        };
        // The next upload goes first. A stream that waits for another waits for all that is on it
        // by then, so queued after this step it could not overlap it.
        for step in [step, step + 1] {
            let slot = &mut slots[step as usize % SLOTS];
            if slot.holds.replace(step) != Some(step) {
                slot.load(upload, &next()?)?;
            }
        }
        slots[step as usize % SLOTS].run(self.context, work)
    }
}

impl Slot {
    fn load(&mut self, upload: &DeviceContext, batch: &[i32]) -> Result<()> {
        self.pinned.write()?.copy_from_slice(batch);
        Ok(self.packed.copy_from(upload, TensorView::new(&self.pinned, &[batch.len()])?)?)
    }

    fn run(
        &mut self,
        context: &DeviceContext,
        work: impl FnOnce(&DeviceContext, Batch<'_>) -> Result<()>,
    ) -> Result<()> {
        let batch = Batch::unpack(self.packed.view())?;
        let graph = match &mut self.graph {
            Some(graph) => graph,
            // What ops and NCCL set up on first use would otherwise be part of every replay.
            None if !self.has_run => {
                self.has_run = true;
                return work(context, batch);
            }
            absent => absent.insert(context.capture(|capturing| work(capturing, batch))?.0),
        };
        Ok(context.replay(graph)?)
    }
}
