//! Feeds batches to the step. On a device, the next batch uploads while a graph runs this one.

use anyhow::Result;
use scull_memory::{Buffer, Graph};
use scull_phi::{DType, DenseTensor, DeviceContext, TensorView};
use scull_platform::Pinned;

use crate::batch::{Batch, Batches};

/// How many steps the host may be ahead of the device.
const SLOTS: usize = 4;

pub(crate) struct Pipeline<'a> {
    context: &'a DeviceContext,
    batches: Batches<'a>,
    route: Route,
}

enum Route {
    Host(Vec<i32>),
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

impl<'a> Pipeline<'a> {
    pub(crate) fn new(context: &'a DeviceContext, batches: Batches<'a>) -> Result<Self> {
        let len = batches.packed_len();
        let Some(device) = context.place().device() else {
            return Ok(Self { context, batches, route: Route::Host(vec![0; len]) });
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
        let (upload, slots) = match &mut self.route {
            Route::Host(packed) => {
                self.batches.pack(step, packed);
                let packed = TensorView::new(&packed[..], &[packed.len()])?;
                return work(self.context, Batch::unpack(packed)?);
            }
            Route::Device { upload, slots } => (upload, slots),
        };
        // The next upload goes first. A stream that waits for another waits for all that is on it
        // by then, so queued after this step it could not overlap it.
        for step in [step, step + 1] {
            slots[step as usize % SLOTS].load(upload, &self.batches, step)?;
        }
        slots[step as usize % SLOTS].run(self.context, work)
    }
}

impl Slot {
    fn load(&mut self, upload: &DeviceContext, batches: &Batches<'_>, step: u64) -> Result<()> {
        if self.holds.replace(step) != Some(step) {
            batches.pack(step, &mut self.pinned.write()?);
            self.packed.copy_from(upload, TensorView::new(&self.pinned, &[self.pinned.len()])?)?;
        }
        Ok(())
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
