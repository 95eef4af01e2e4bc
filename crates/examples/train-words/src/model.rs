//! The weights, their average, and one step of training.

use anyhow::Result;
use scull_ops::{AverageWindow, Bags, FeatureIds, IndexPlan, LookupPlan, ModelAverage, Optimizer};
use scull_ops::{Pooling, SparseOptimizer, embedding_bag_grad_sparse, gather};
use scull_phi::{DType, DenseTensor, DeviceContext};

use crate::batch::{Batch, IDS, MIDDLE};
use crate::exchange::Exchange;
use crate::loss::{LossArgs, MaskedWordLoss, ROWS, WIDTH};
use crate::options::Settings;
use crate::table::Table;

pub(crate) const VECTORS: &str = "vectors";

pub(crate) struct Model {
    pub(crate) vectors: DenseTensor,
    pub(crate) average: ModelAverage,
    table: Table,
    optimizer: SparseOptimizer,
    /// The positions of the ids that the model sees: all but each middle word.
    shown: DenseTensor,
    /// For the update, each row of an example is a bag. The middle one has its word with a weight
    /// of 0, and then the mask. Every other has one word. Without that 0, the sums of a frequent
    /// word would fall into other runs, and a stored run would not carry on with the same bits.
    offsets: DenseTensor,
    weights: DenseTensor,
    losses: DenseTensor,
    /// For each bag, times its learning rate.
    grads: DenseTensor,
}

pub(crate) struct PreparedIds {
    shown: DenseTensor,
    sorted: SortedIds,
}

/// A batch's ids, sorted for the update.
enum SortedIds {
    /// The gradient's sum goes straight into the weights.
    Fused(LookupPlan),
    /// It is written, so that ranks can exchange it.
    Shared(IndexPlan),
}

impl Model {
    pub(crate) fn new(context: &DeviceContext, table: Table, settings: Settings) -> Result<Self> {
        let first_values = table.first_values(settings.seed);
        let vectors = DenseTensor::from_slice(context, &table.shape(), &first_values)?;
        let window = AverageWindow::new(0.15, 10, 10_000)?;
        let examples = settings.batch as usize;
        let start =
            |bag: usize| (bag / ROWS * IDS + bag % ROWS + usize::from(bag % ROWS > MIDDLE)) as i32;
        let offsets = Vec::from_iter((0..=examples * ROWS).map(start));
        let weights = Vec::from_iter((0..examples * IDS).map(|at| f32::from(at % IDS != MIDDLE)));
        let shown =
            Vec::from_iter((0..examples * IDS).filter(|at| at % IDS != MIDDLE).map(|at| at as i32));
        let learned = scull_ops::Table::new(VECTORS, table.rows(), WIDTH);
        Ok(Self {
            average: ModelAverage::new(context, [(VECTORS, &vectors)], window)?,
            vectors,
            table,
            optimizer: SparseOptimizer::new(context, learned, Optimizer::sgd(1.0))?,
            shown: DenseTensor::from_slice(context, &[shown.len()], &shown)?,
            offsets: DenseTensor::from_slice(context, &[offsets.len()], &offsets)?,
            weights: DenseTensor::from_slice(context, &[weights.len()], &weights)?,
            losses: DenseTensor::zeros(context, DType::F32, &[examples])?,
            grads: DenseTensor::zeros(context, DType::F32, &[examples * ROWS, WIDTH])?,
        })
    }

    /// It needs no weights, and so need not wait for the step before.
    pub(crate) fn prepare(
        &self,
        context: &DeviceContext,
        Batch { ids, .. }: Batch<'_>,
        exchange: &Exchange<'_>,
    ) -> Result<PreparedIds> {
        let sorted = if matches!(exchange, Exchange::Alone) {
            let ids = FeatureIds::new(ids, &self.offsets).with_weights(&self.weights);
            let mut plan = self.optimizer.plan(context, [(VECTORS, ids)])?;
            plan.sort(context)?;
            SortedIds::Fused(plan)
        } else {
            SortedIds::Shared(IndexPlan::for_embedding(context, ids, self.table.spare(), None)?)
        };
        Ok(PreparedIds { shown: gather(context, ids, &self.shown, 0)?, sorted })
    }

    /// Nothing here waits for the device, so it can be captured.
    pub(crate) fn step(
        &mut self,
        context: &DeviceContext,
        Batch { scales, .. }: Batch<'_>,
        prepared: &PreparedIds,
        exchange: &mut Exchange<'_>,
    ) -> Result<()> {
        let vectors = self.vectors.view_mut().reshape(&[self.table.rows(), WIDTH])?;
        let rows = gather(context, &vectors, &prepared.shown, 0)?;

        let (losses, grads) = (self.losses.view_mut(), self.grads.view_mut());
        context.call::<MaskedWordLoss>(LossArgs { rows: rows.view(), scales, losses, grads })?;

        match &prepared.sorted {
            SortedIds::Fused(plan) => self.optimizer.update(context, vectors, plan, &self.grads)?,
            SortedIds::Shared(plan) => {
                let bags = Bags::new(plan, &self.offsets).with_weights(&self.weights);
                let learned = &[self.table.spare(), WIDTH];
                let grad =
                    embedding_bag_grad_sparse(context, learned, bags, Pooling::Sum, &self.grads)?;
                exchange.subtract(context, &grad, vectors)?;
            }
        }
        Ok(self.average.step(context, [(VECTORS, &self.vectors)])?)
    }

    /// The mean over the last batch, among its candidates. It waits for the device.
    pub(crate) fn last_loss(&self) -> Result<f32> {
        Ok(self.losses.to_vec::<f32>()?.iter().sum::<f32>() / self.losses.len() as f32)
    }

    pub(crate) fn averaged_vectors(&self, context: &DeviceContext) -> Result<Vec<f32>> {
        Ok(self.average.read(context, [(VECTORS, &self.vectors)])?[VECTORS].to_vec()?)
    }
}
