//! Feeds batches to the steps. On a device, a graph takes a round of several steps, while other
//! streams upload and sort the batches of later rounds.

use anyhow::{Context, Result};
use scull_memory::{Buffer, Graph};
use scull_phi::{DType, DenseTensor, DeviceContext, TensorView};
use scull_platform::Pinned;

use crate::batch::{Batch, Batches};
use crate::exchange::Exchange;
use crate::model::{Model, PreparedIds};

/// How many rounds before its own a round's batches are uploaded.
const AHEAD: usize = 4;
/// How many rounds the device holds.
const SLOTS: usize = AHEAD + 2;
/// The host takes longer to launch a graph than a GPU takes over a small step.
const MOST_STEPS: usize = 16;
/// A round has fewer steps, or one, if their batches would have more words than this.
const ROUND_WORDS: usize = 1 << 19;
/// How many batches past the last step are asked for, at most.
pub(crate) const SPARE_BATCHES: u64 = ((AHEAD + 1) * MOST_STEPS) as u64;

pub(crate) struct Pipeline<'a, P> {
    context: &'a DeviceContext,
    /// The packed batch of each step in turn.
    packed: P,
    /// There are none on the CPU.
    slots: Vec<Slot>,
    /// The rounds that have been loaded, and those that have run.
    loaded: usize,
    done: usize,
}

struct Slot {
    /// To load a round takes longer than to run it, so loads must overlap each other too.
    upload: DeviceContext,
    pinned: Buffer<i32, Pinned>,
    /// A row for each step.
    packed: DenseTensor,
    /// What uploads the batches and prepares their ids, and those, which each replay makes anew.
    load: Option<(Graph, Vec<PreparedIds>)>,
    round: Option<Graph>,
}

impl<'a, P: Iterator<Item = Vec<i32>>> Pipeline<'a, P> {
    pub(crate) fn new(
        context: &'a DeviceContext,
        batches: &Batches<'_>,
        packed: P,
    ) -> Result<Self> {
        let len = batches.packed_len();
        let steps = (ROUND_WORDS / len).clamp(1, MOST_STEPS);
        let slot = |device| {
            let upload = DeviceContext::new(device)?;
            let pinned = Buffer::empty(&Pinned::new(device), steps * len)?;
            let packed = DenseTensor::empty(&upload, DType::I32, &[steps, len])?;
            Ok(Slot { upload, pinned, packed, load: None, round: None })
        };
        let devices = context.place().device().into_iter().flat_map(|device| [device; SLOTS]);
        let slots = devices.map(slot).collect::<Result<_>>()?;
        Ok(Self { context, packed, slots, loaded: 0, done: 0 })
    }

    /// Takes the model's next steps, of which this many are left. Returns how many it took.
    pub(crate) fn run(
        &mut self,
        left: u64,
        model: &mut Model,
        exchange: &mut Exchange<'_>,
    ) -> Result<u64> {
        let mut next = || self.packed.next().context("the batches ran out");
        if self.slots.is_empty() {
            let packed = next()?;
            let batch = Batch::unpack(TensorView::new(&packed[..], &[packed.len()])?)?;
            let prepared = model.prepare(self.context, batch, exchange)?;
            return model.step(self.context, batch, &prepared, exchange).map(|()| 1);
        }
        // The uploads go first. A stream that waits for another waits for all that is on it by
        // then, so queued after this round they could not overlap it.
        while self.loaded <= self.done + AHEAD {
            self.slots[self.loaded % SLOTS]
                .load(&mut next, |context, batch| model.prepare(context, batch, exchange))?;
            self.loaded += 1;
        }
        let slot = &mut self.slots[self.done % SLOTS];
        // What ops and NCCL set up on first use would otherwise be part of every replay.
        let may_capture = self.done > 0;
        self.done += 1;
        slot.run(self.context, left, may_capture, |context, batch, prepared| {
            model.step(context, batch, prepared, exchange)
        })
    }
}

fn batch_of(packed: &DenseTensor, step: usize) -> Result<Batch<'_>> {
    Ok(Batch::unpack(packed.view().rows(step..step + 1)?.reshape(&packed.shape()[1..])?)?)
}

impl Slot {
    fn load(
        &mut self,
        mut next: impl FnMut() -> Result<Vec<i32>>,
        prepare: impl Fn(&DeviceContext, Batch<'_>) -> Result<PreparedIds>,
    ) -> Result<()> {
        let shape = [0, 1].map(|axis| self.packed.shape()[axis]);
        for row in self.pinned.write()?.chunks_mut(shape[1]) {
            row.copy_from_slice(&next()?);
        }
        let (graph, _) = match &mut self.load {
            Some(load) => load,
            absent => absent.insert(self.upload.capture(|capturing| {
                self.packed.copy_from(capturing, TensorView::new(&self.pinned, &shape)?)?;
                let prepared = |step| prepare(capturing, batch_of(&self.packed, step)?);
                (0..shape[0]).map(prepared).collect::<Result<_>>()
            })?),
        };
        Ok(self.upload.replay(graph)?)
    }

    /// Takes up to `most` steps. `step` must do the same each time, as a graph stands in for it.
    fn run(
        &mut self,
        context: &DeviceContext,
        most: u64,
        may_capture: bool,
        mut step: impl FnMut(&DeviceContext, Batch<'_>, &PreparedIds) -> Result<()>,
    ) -> Result<u64> {
        let (_, prepared) = self.load.as_ref().context("the batches were never uploaded")?;
        let count = most.min(prepared.len() as u64);
        let mut round = |context: &DeviceContext| {
            (0..count as usize)
                .try_for_each(|at| step(context, batch_of(&self.packed, at)?, &prepared[at]))
        };
        if !may_capture || count < prepared.len() as u64 {
            return round(context).map(|()| count);
        }
        let graph = match &mut self.round {
            Some(graph) => graph,
            absent => absent.insert(context.capture(round)?.0),
        };
        context.replay(graph)?;
        Ok(count)
    }
}
