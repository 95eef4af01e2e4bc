//! Calls drawn at random, on which the tests force each path.

use half::{bf16, f16};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use scull_phi::{DType, DenseTensor, DeviceContext, Result};

use super::{CombineArgs, Fold, Target, Values};
use crate::index::{IndexPlan, Rule, Selection};
use crate::support::elements::{ElementType, Float};

const SKIPPED: i64 = 1 << 40;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Table {
    Zeros,
    Copied,
    InPlace,
}

#[derive(Debug)]
pub(super) struct Case {
    seed: u64,
    dtype: DType,
    fold: Fold,
    table: Table,
    includes_table: bool,
    /// `[outer, rows, inner]`.
    shape: [usize; 3],
    count: usize,
    /// The share of the positions that name one row.
    skew: f64,
    is_ascending: bool,
    /// Whether some positions hold a value that names no row.
    has_skips: bool,
    bad_values: usize,
    has_i32_index: bool,
    /// No plan can be made of a bad index, so that is passed as it is.
    is_planned: bool,
}

fn one_of<T: Copy>(random: &mut StdRng, choices: &[T]) -> T {
    choices[random.random_range(0..choices.len())]
}

impl Case {
    /// Takes each of the four sizes from a list of its own.
    pub(super) fn draw(seed: u64, sizes: [&[usize]; 4]) -> Self {
        let random = &mut StdRng::seed_from_u64(seed);
        let fold =
            one_of(random, &[Fold::Sum, Fold::Sum, Fold::Mean, Fold::Max, Fold::Min, Fold::Last]);
        // Floats come twice, since only they show the order.
        let floats = ElementType::all(|row| row.float.is_some());
        let others = ElementType::all(|row| match fold {
            Fold::Last => true,
            Fold::Sum => row.summed.is_some(),
            Fold::Mean => false,
            Fold::Max | Fold::Min => row.ordered.is_some(),
        });
        let table = one_of(random, &[Table::Zeros, Table::Copied, Table::InPlace]);
        let [outer, rows, inner, count] = sizes.map(|choices| one_of(random, choices));
        Self {
            seed,
            dtype: one_of(random, &floats.chain(others).collect::<Vec<_>>()),
            fold,
            table,
            includes_table: table != Table::Zeros && fold != Fold::Last && random.random(),
            shape: [outer, rows, inner],
            count,
            skew: one_of(random, &[0.0, 0.0, 0.5, 1.0]),
            is_ascending: random.random_bool(0.25),
            has_skips: random.random_bool(0.15),
            bad_values: if count > 0 && random.random_bool(0.15) {
                random.random_range(1..4)
            } else {
                0
            },
            has_i32_index: random.random_bool(0.3),
            is_planned: random.random_bool(0.2),
        }
    }

    fn index(&self, random: &mut StdRng) -> Vec<i64> {
        let rows = self.shape[1] as i64;
        let least = if self.is_planned { 0 } else { -rows };
        let pick = |_| match random.random_bool(self.skew) {
            true => rows / 2,
            false => random.random_range(least..rows),
        };
        let mut index: Vec<i64> = (0..self.count).map(pick).collect();
        if self.is_ascending {
            index.sort_by_key(|value| value.rem_euclid(rows));
        }
        // A few swaps leave an index nearly in order.
        for _ in 0..one_of(random, &[0, 0, 1]).min(self.count / 2) {
            let at = random.random_range(1..self.count);
            index.swap(at - 1, at);
        }
        if self.has_skips {
            index.iter_mut().filter(|_| random.random_bool(0.3)).for_each(|value| *value = SKIPPED);
        }
        for _ in 0..self.bad_values {
            index[random.random_range(0..self.count)] =
                one_of(random, &[rows, -rows - 1, i64::MIN]);
        }
        index
    }

    fn elements(
        &self,
        context: &DeviceContext,
        random: &mut StdRng,
        shape: &[usize],
    ) -> Result<DenseTensor> {
        let mut bytes = vec![0; shape.iter().product::<usize>() * self.dtype.size()];
        let is_added = matches!(self.fold, Fold::Sum | Fold::Mean);
        // A computed NaN may have any payload. So a sum gets none, and the other folds get the one
        // that every device narrows to the same bits.
        let odd: &[f32] = if is_added {
            &[-0.0]
        } else {
            &[0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::from_bits(u32::MAX >> 1)]
        };
        let odds = one_of(random, &[0.0, 0.001, 1.0]);
        for element in bytes.chunks_mut(self.dtype.size()) {
            let usual = random.random_range(-2.0..2.0_f32).powi(5);
            let value = if random.random_bool(odds) { one_of(random, odd) } else { usual };
            match ElementType::of(self.dtype).float {
                Some(Float::F16) => element.copy_from_slice(&f16::from_f32(value).to_ne_bytes()),
                Some(Float::BF16) => element.copy_from_slice(&bf16::from_f32(value).to_ne_bytes()),
                Some(Float::F32) => element.copy_from_slice(&value.to_ne_bytes()),
                Some(Float::F64) => {
                    element.copy_from_slice(&(f64::from(value) / 3.0).to_ne_bytes())
                }
                None => random.fill(element),
            }
        }
        DenseTensor::from_bytes(context, self.dtype, shape, &bytes)
    }

    /// The call's error, if any, and the output's bytes.
    pub(super) fn run(
        &self,
        context: &DeviceContext,
        kernel: impl FnOnce(CombineArgs<'_>) -> Result<()>,
    ) -> Result<(Option<String>, Vec<u8>)> {
        let random = &mut StdRng::seed_from_u64(!self.seed);
        let Self { shape, count, fold, includes_table, .. } = self;
        let to_i32 = |value: i64| value.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        let index = self.index(random);
        let (index, skipped) = if self.has_i32_index {
            let index: Vec<i32> = index.into_iter().map(to_i32).collect();
            (DenseTensor::from_slice(context, &[*count], &index)?, to_i32(SKIPPED).into())
        } else {
            (DenseTensor::from_slice(context, &[*count], &index)?, SKIPPED)
        };
        let skip = self.has_skips.then_some(skipped);
        let plan = (self.is_planned && self.bad_values == 0).then(|| match skip {
            Some(skip) => IndexPlan::with_sentinel(context, &index, shape[1], skip),
            None => IndexPlan::new(context, &index, shape[1]),
        });
        let (plan, rule) = (plan.transpose()?, Rule::over(&shape[1..2])?);
        let (index, rule) = match &plan {
            Some(plan) => (plan.into(), rule),
            None => ((&index).into(), Rule { skip, ..rule }),
        };
        let (selection, picked) = Selection::new("test", index, rule, (shape, 1), &[*count])?;
        let values = self.elements(context, random, &picked)?;
        let (base, mut result) =
            (self.elements(context, random, shape)?, self.elements(context, random, shape)?);
        let (base, out) = (base.view(), result.view_mut());
        let is_scaled = *fold == Fold::Sum && self.dtype != DType::Bool && random.random();
        let scale = is_scaled.then(|| if self.dtype.is_float() { (-0.3).into() } else { 3.into() });
        // Its bytes all differ, so that a kernel must put each in its place.
        let integer = 0x0807_0605_0403_0201_u64 >> (64 - 8 * self.dtype.size());
        let integer = if self.dtype == DType::Bool { 1 } else { integer };
        let constant = if self.dtype.is_float() { (-0.3).into() } else { integer.into() };
        let is_constant = *fold == Fold::Last && random.random();
        let args = CombineArgs {
            selection,
            values: if is_constant {
                Values::Constant(constant)
            } else {
                Values::Rows(values.view())
            },
            values_name: "values",
            fold: *fold,
            scale,
            includes_table: *includes_table,
            target: match self.table {
                Table::Zeros => Target::Fresh { base: None, out },
                Table::Copied => Target::Fresh { base: Some(base), out },
                Table::InPlace => Target::InPlace(out),
            },
        };
        let error = kernel(args).and(context.synchronize()).err().map(|error| error.to_string());
        assert_eq!(error.is_some(), self.bad_values > 0, "{error:?} for {self:?}");
        Ok((error, result.view().into_bytes().to_vec()?))
    }
}
