//! What the calls read and write.

use std::collections::BTreeMap;

use scull_ops::*;
use scull_phi::{DType, DenseTensor, DeviceContext, TensorView};

#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    pub rows: usize,
    pub width: usize,
    pub count: usize,
}

pub fn window() -> AverageWindow {
    AverageWindow::new(0., 2, 2).unwrap()
}

pub struct Inputs {
    pub x: DenseTensor,
    pub x_on_cpu: DenseTensor,
    /// Half of its values name one row.
    pub index: DenseTensor,
    pub tuples: DenseTensor,
    /// An index as long, for a second axis.
    pub zeros: DenseTensor,
    pub values: DenseTensor,
    /// The maximum of `x` and the values.
    pub greatest: DenseTensor,
    pub plan: IndexPlan,
    pub sparse: SparseRows,
    /// They cut the index into a segment for each row, and the last is long.
    pub offsets: DenseTensor,
    /// From the index to itself.
    pub edges: EdgePlan,
    pub weights: DenseTensor,
}

impl Inputs {
    pub fn new(context: &DeviceContext, Sizes { rows, width, count }: Sizes) -> Result<Self> {
        let table = |rows: usize, scale: f32| {
            let elements: Vec<f32> =
                (0..rows * width).map(|at| (at as f32 * scale).sin()).collect();
            DenseTensor::from_slice(context, &[rows, width], &elements)
        };
        let picks = (0..count).map(|at| if at % 2 == 0 { 2 } else { (at * 7 % rows) as i64 });
        let picks: Vec<i64> = picks.collect();
        let (x, values) = (table(rows, 1.)?, table(count, 0.3)?);
        let index = DenseTensor::from_slice(context, &[count], &picks)?;
        let offsets: Vec<i64> =
            (0..rows).map(|row| row.min(2)).chain([count]).map(|at| at as i64).collect();
        Ok(Self {
            x_on_cpu: x.copy_to(&DeviceContext::cpu())?,
            tuples: DenseTensor::from_slice(context, &[count, 1], &picks)?,
            zeros: DenseTensor::full(context, &[count], 0_i64)?,
            greatest: index_reduce(context, &x, &index, &values, 0, Reduction::MAX)?,
            plan: IndexPlan::new(context, &index, rows)?,
            sparse: embedding_grad_sparse(context, x.shape(), &index, &values, None)?,
            offsets: DenseTensor::from_slice(context, &[rows + 1], &offsets)?,
            edges: EdgePlan::new(context, &index, &index, [rows; 2])?,
            weights: DenseTensor::full(context, &[count], 0.5_f32)?,
            x,
            index,
            values,
        })
    }

    pub fn rows(&self) -> usize {
        self.x.shape()[0]
    }

    pub fn model(&self) -> [(&'static str, &DenseTensor); 3] {
        [("x", &self.x), ("values", &self.values), ("index", &self.index)]
    }
}

/// The bytes of each tensor, or `None` if it is unwritten.
pub type Contents = Vec<Option<Vec<u8>>>;

pub trait Outputs: Sized {
    /// With `are_written` false, those that a call fills are `empty`.
    fn new(context: &DeviceContext, inputs: &Inputs, are_written: bool) -> Result<Self>;

    fn contents(&self, context: &DeviceContext) -> anyhow::Result<Contents>;
}

fn output(context: &DeviceContext, like: &DenseTensor, is_written: bool) -> Result<DenseTensor> {
    let mut output = DenseTensor::empty(context, like.dtype(), like.shape())?;
    // `fill` refuses a tensor of any other type.
    if is_written && like.dtype() == DType::F32 {
        output.fill(context, 9_f32)?;
    } else if is_written && like.dtype() == DType::I32 {
        output.fill(context, 9_i32)?;
    } else if is_written {
        output.fill(context, 9_i64)?;
    }
    Ok(output)
}

fn contents<'a>(tensors: impl IntoIterator<Item = TensorView<'a>>) -> anyhow::Result<Contents> {
    let bytes = tensors.into_iter().map(TensorView::into_bytes);
    bytes.map(|bytes| Ok(bytes.is_written().then(|| bytes.to_vec()).transpose()?)).collect()
}

pub struct Tensors {
    /// For the ops in place.
    pub x: DenseTensor,
    pub table: DenseTensor,
    pub picked: DenseTensor,
    /// Like one column of `picked`.
    pub column: DenseTensor,
    pub on_cpu: DenseTensor,
    /// Of i32: like the table, and like the index.
    pub winners: DenseTensor,
    pub owners: DenseTensor,
}

impl Tensors {
    pub fn use_plan(
        &mut self,
        context: &DeviceContext,
        i: &Inputs,
        plan: &IndexPlan,
    ) -> Result<()> {
        gather_grad_into(context, plan, &i.values, 0, &mut self.table)
    }
}

impl Outputs for Tensors {
    fn new(context: &DeviceContext, inputs: &Inputs, are_written: bool) -> Result<Self> {
        let words = |like: &DenseTensor| {
            output(context, &DenseTensor::empty(context, DType::I32, like.shape())?, are_written)
        };
        Ok(Self {
            winners: words(&inputs.x)?,
            owners: words(&inputs.index)?,
            x: inputs.x.copy_to(context)?,
            table: output(context, &inputs.x, are_written)?,
            picked: output(context, &inputs.values, are_written)?,
            column: output(
                context,
                &DenseTensor::empty(context, DType::F32, inputs.tuples.shape())?,
                are_written,
            )?,
            on_cpu: output(&DeviceContext::cpu(), &inputs.x, are_written)?,
        })
    }

    fn contents(&self, _: &DeviceContext) -> anyhow::Result<Contents> {
        contents(
            [
                &self.x,
                &self.table,
                &self.picked,
                &self.column,
                &self.on_cpu,
                &self.winners,
                &self.owners,
            ]
            .map(DenseTensor::view),
        )
    }
}

/// The two averagers have had a step, of other values than the inputs'.
pub struct Averages {
    pub accumulators: Accumulators<DenseTensor>,
    pub state: AverageState,
    pub mean: ModelAverage,
    pub ema: Ema,
    pub model: BTreeMap<&'static str, DenseTensor>,
    pub outputs: BTreeMap<&'static str, DenseTensor>,
}

impl Outputs for Averages {
    fn new(context: &DeviceContext, inputs: &Inputs, are_written: bool) -> Result<Self> {
        let each = |make: &dyn Fn(&DenseTensor) -> Result<DenseTensor>| {
            let made = inputs.model().map(|(name, tensor)| Ok((name, make(tensor)?)));
            made.into_iter().collect::<Result<BTreeMap<_, _>>>()
        };
        let zeros = each(&|like| DenseTensor::zeros(context, like.dtype(), like.shape()))?;
        let mut mean = ModelAverage::new(context, &zeros, window())?;
        let mut ema = Ema::new(context, &zeros, EmaDecay::new(0.5)?)?;
        mean.step(context, &zeros)?;
        ema.step(context, &zeros)?;
        Ok(Self {
            accumulators: Accumulators::zeros(context, &inputs.x)?,
            state: AverageState::new(context, [&inputs.x, &inputs.values])?,
            mean,
            ema,
            model: each(&|tensor| tensor.copy_to(context))?,
            outputs: each(&|like| output(context, like, are_written))?,
        })
    }

    fn contents(&self, context: &DeviceContext) -> anyhow::Result<Contents> {
        let averages =
            [self.mean.read(context, &self.model)?, self.ema.read(context, &self.model)?];
        let owned = (self.accumulators.each_ref().into_iter())
            .chain(self.model.values())
            .chain(self.outputs.values())
            .chain(averages.iter().flat_map(BTreeMap::values));
        let parts = [self.state.accumulators(1)?, self.mean.accumulators("x")?];
        let mut all = contents(
            owned.map(DenseTensor::view).chain(parts.into_iter().flat_map(<[_; 6]>::from)),
        )?;
        let applied = [self.mean.is_applied(), self.ema.is_applied()].map(u8::from);
        all.extend([Some(applied.to_vec()), Some(self.ema.num_updates()?.to_le_bytes().to_vec())]);
        Ok(all)
    }
}

pub struct Trained {
    pub tables: EmbeddingTables,
    pub optimizer: SparseOptimizer,
    pub x: DenseTensor,
    pub out: DenseTensor,
    pub grad: DenseTensor,
}

impl Trained {
    fn table(name: &str, inputs: &Inputs) -> Table {
        Table::new(name, inputs.rows(), inputs.x.shape()[1]).with_pinned(name == "pinned")
    }

    pub fn tables(context: &DeviceContext, inputs: &Inputs) -> Result<EmbeddingTables> {
        let tables = ["near", "pinned"].map(|name| Self::table(name, inputs));
        EmbeddingTables::new(context, tables, Optimizer::adagrad(0.1))
    }
}

impl Outputs for Trained {
    fn new(context: &DeviceContext, inputs: &Inputs, are_written: bool) -> Result<Self> {
        let grad = concat(context, [&inputs.x; 2], 1)?;
        Ok(Self {
            tables: Self::tables(context, inputs)?,
            optimizer: SparseOptimizer::new(
                context,
                Self::table("x", inputs),
                Optimizer::adamw(0.1),
            )?,
            x: inputs.x.copy_to(context)?,
            out: output(context, &grad, are_written)?,
            grad,
        })
    }

    fn contents(&self, _: &DeviceContext) -> anyhow::Result<Contents> {
        let mut tensors = [vec![self.x.view(), self.out.view()], self.optimizer.state()?].concat();
        for name in ["near", "pinned"] {
            tensors
                .extend(self.tables.state(name)?.into_iter().chain([self.tables.weights(name)?]));
        }
        let steps = [self.tables.steps()?, self.optimizer.steps()?];
        contents(tensors.into_iter().chain([TensorView::new(&steps, &[2])?]))
    }
}
