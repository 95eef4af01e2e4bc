//! Calls with an element-wise index, drawn at random.

use rand::RngExt;
use rand::rngs::StdRng;
use scull_ops::Reduction;
use scull_phi::{DType, Error, Result};

use crate::suite::elements::{ElementType, FLOATS, FP8, Number};
use crate::suite::strided::{Model, one_of, places, shape};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fold {
    Assign,
    Sum,
    Mean,
    Max,
    Min,
}

impl Fold {
    pub const ALL: [Self; 5] = [Self::Assign, Self::Sum, Self::Mean, Self::Max, Self::Min];

    pub fn draw_dtype(self, random: &mut StdRng) -> DType {
        let others = DType::ALL.iter().copied().filter(|dtype| match self {
            Self::Assign => true,
            Self::Sum => !FP8.contains(dtype),
            Self::Mean => false,
            Self::Max | Self::Min => matches!(dtype, DType::I32 | DType::I64),
        });
        one_of(random, &others.chain(FLOATS).collect::<Vec<_>>())
    }
}

pub struct Case {
    pub x: Model,
    pub index: Model,
    /// It may be longer than the index.
    pub values: Model,
    pub axis: usize,
    pub fold: Fold,
    pub includes_x: bool,
}

impl Case {
    pub fn draw(random: &mut StdRng, fold: Fold, dtype: DType) -> Self {
        let index_shape = shape(random, 1);
        let (axis, mut x_shape) = (random.random_range(0..index_shape.len()), index_shape.clone());
        if random.random_bool(0.2) {
            x_shape[random.random_range(0..index_shape.len())] += 1;
        }
        x_shape[axis] = one_of(random, &[1, 2, 5, index_shape[axis].max(1)]);
        Self::of_shapes(random, fold, dtype, [&x_shape, &index_shape], axis)
    }

    pub fn of_shapes(
        random: &mut StdRng,
        fold: Fold,
        dtype: DType,
        [x, shape]: [&[usize]; 2],
        axis: usize,
    ) -> Self {
        let index_type = one_of(random, &[DType::I32, DType::U32, DType::I64]);
        let mut index = Model::draw_input(random, index_type, shape);
        let (rows, skew) = (x[axis] as i64, one_of(random, &[0.0, 0.0, 0.6]));
        let least = if index_type == DType::U32 { 0 } else { -rows };
        for value in index.bytes.chunks_mut(index_type.size()) {
            let row =
                if random.random_bool(skew) { rows / 2 } else { random.random_range(least..rows) };
            value.copy_from_slice(&row.to_le_bytes()[..index_type.size()]);
        }
        for _ in 0..one_of(random, &[0, 0, 0, 0, 0, 2]) * usize::from(!shape.contains(&0)) {
            let place: Vec<_> =
                shape.iter().map(|&length| random.random_range(0..length)).collect();
            index.set(&place, &one_of(random, &[rows, -rows - 1]).to_le_bytes());
        }
        let mut values_shape = shape.to_vec();
        values_shape[random.random_range(0..shape.len())] += one_of(random, &[0, 0, 1]);
        let (x, values) =
            (Model::draw(random, dtype, x), Model::draw_input(random, dtype, &values_shape));
        Self { x, index, values, axis, fold, includes_x: fold != Fold::Assign && random.random() }
    }

    pub fn reduction(&self) -> Reduction {
        let all =
            [Reduction::ASSIGN, Reduction::SUM, Reduction::MEAN, Reduction::MAX, Reduction::MIN];
        all[self.fold as usize].with_x_included(self.includes_x)
    }

    fn value_at(&self, place: &[usize]) -> i64 {
        let Number::Integer(value) =
            (ElementType::of(self.index.dtype).read)(self.index.get(place))
        else {
            unreachable!("an index holds integers");
        };
        value
    }

    /// The place of `x` that a place of the index names.
    pub fn target(&self, place: &[usize]) -> Option<Vec<usize>> {
        let (value, rows, mut target) =
            (self.value_at(place), self.x.shape[self.axis] as i64, place.to_vec());
        target[self.axis] = value.rem_euclid(rows) as usize;
        (-rows..rows).contains(&value).then_some(target)
    }

    pub fn outcome(&self, op: &'static str) -> Result<()> {
        let bad =
            (0..).zip(places(&self.index.shape)).find(|(_, place)| self.target(place).is_none());
        bad.map_or(Ok(()), |(position, place)| {
            Err(Error::BadIndex {
                op,
                position,
                value: self.value_at(&place),
                bound: self.x.shape[self.axis] as u64,
            })
        })
    }
}
