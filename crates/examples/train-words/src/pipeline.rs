//! Feeds batches to the step. On a device, later batches are uploaded and sorted on other
//! streams while a graph runs this one.

use anyhow::{Context, Result};
use scull_memory::{Buffer, Graph};
use scull_phi::{DType, DenseTensor, DeviceContext, TensorView};
use scull_platform::Pinned;

use crate::batch::{Batch, Batches};
use crate::exchange::Exchange;
use crate::model::{Model, SortedIds};

/// How many steps before its own a batch is uploaded.
pub(crate) const AHEAD: u64 = 2;
/// How many batches the device holds.
const SLOTS: usize = 4;

pub(crate) struct Pipeline<'a, P> {
    context: &'a DeviceContext,
    /// The packed batch of each step in turn, up to [`AHEAD`] past the last.
    packed: P,
    route: Route,
}

enum Route {
    Host,
    Device(Vec<Slot>),
}

struct Slot {
    /// To load a batch takes longer than a step, so loads must overlap each other too.
    upload: DeviceContext,
    pinned: Buffer<i32, Pinned>,
    packed: DenseTensor,
    /// The step whose batch it has.
    holds: Option<u64>,
    /// What uploads the batch and sorts its ids, and the plan that each replay makes anew.
    load: Option<(Graph, SortedIds)>,
    has_run: bool,
    step: Option<Graph>,
}

impl<'a, P: Iterator<Item = Vec<i32>>> Pipeline<'a, P> {
    pub(crate) fn new(
        context: &'a DeviceContext,
        batches: &Batches<'_>,
        packed: P,
    ) -> Result<Self> {
        let Some(device) = context.place().device() else {
            return Ok(Self { context, packed, route: Route::Host });
        };
        let len = batches.packed_len();
        let slot = |_| {
            let upload = DeviceContext::new(device)?;
            let pinned = Buffer::empty(&Pinned::new(device), len)?;
            let packed = DenseTensor::empty(&upload, DType::I32, &[len])?;
            Ok(Slot { upload, pinned, packed, holds: None, load: None, has_run: false, step: None })
        };
        let slots = (0..SLOTS).map(slot).collect::<Result<_>>()?;
        Ok(Self { context, packed, route: Route::Device(slots) })
    }

    /// Takes this step of the model.
    pub(crate) fn run(
        &mut self,
        step: u64,
        model: &mut Model,
        exchange: &mut Exchange<'_>,
    ) -> Result<()> {
        let mut next = || self.packed.next().context("the batches ran out");
        let slots = match &mut self.route {
            Route::Host => {
                let packed = next()?;
                let batch = Batch::unpack(TensorView::new(&packed[..], &[packed.len()])?)?;
                let sorted = model.sort(self.context, batch, exchange)?;
                return model.step(self.context, batch, &sorted, exchange);
            }
            Route::Device(slots) => slots,
        };
        // The uploads go first. A stream that waits for another waits for all that is on it by
        // then, so queued after this step they could not overlap it.
        for step in step..=step.saturating_add(AHEAD) {
            let slot = &mut slots[step as usize % SLOTS];
            if slot.holds.replace(step) != Some(step) {
                slot.load(&next()?, |context, batch| model.sort(context, batch, exchange))?;
            }
        }
        slots[step as usize % SLOTS].run(self.context, |context, batch, sorted| {
            model.step(context, batch, sorted, exchange)
        })
    }
}

impl Slot {
    fn load(
        &mut self,
        next: &[i32],
        sort: impl FnOnce(&DeviceContext, Batch<'_>) -> Result<SortedIds>,
    ) -> Result<()> {
        self.pinned.write()?.copy_from_slice(next);
        let (graph, _) = match &mut self.load {
            Some(load) => load,
            absent => absent.insert(self.upload.capture(|capturing| {
                self.packed.copy_from(capturing, TensorView::new(&self.pinned, &[next.len()])?)?;
                sort(capturing, Batch::unpack(self.packed.view())?)
            })?),
        };
        Ok(self.upload.replay(graph)?)
    }

    /// `work` must do the same each time, as a graph stands in for it.
    fn run(
        &mut self,
        context: &DeviceContext,
        work: impl FnOnce(&DeviceContext, Batch<'_>, &SortedIds) -> Result<()>,
    ) -> Result<()> {
        let batch = Batch::unpack(self.packed.view())?;
        let (_, plan) = self.load.as_ref().context("the batch was never uploaded")?;
        let graph = match &mut self.step {
            Some(graph) => graph,
            // What ops and NCCL set up on first use would otherwise be part of every replay.
            None if !self.has_run => {
                self.has_run = true;
                return work(context, batch, plan);
            }
            absent => absent.insert(context.capture(|capturing| work(capturing, batch, plan))?.0),
        };
        Ok(context.replay(graph)?)
    }
}
