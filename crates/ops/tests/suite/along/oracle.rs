//! The ops with an element-wise index, in plain loops.

use std::collections::HashMap;

use super::case::{Case, Fold};
use crate::suite::elements::{ElementType, Number};
use crate::suite::strided::{Model, places};

const RUN: usize = 256;
const ZERO: [u8; 8] = [0; 8];

type Place = Vec<usize>;

fn number(model: &Model, place: &[usize]) -> Number {
    (ElementType::of(model.dtype).read)(model.get(place))
}

/// The first run starts from `start`, and the totals of runs are added as terms are.
fn sum(start: Option<Number>, terms: &[Number]) -> Number {
    let total = |(run, terms): (usize, &[Number])| {
        start
            .filter(|_| run == 0)
            .into_iter()
            .chain(terms.iter().copied())
            .reduce(Number::plus)
            .unwrap()
    };
    match &terms.chunks(RUN).enumerate().map(total).collect::<Vec<_>>()[..] {
        &[total] => total,
        totals => sum(None, totals),
    }
}

impl Case {
    /// For each place of `x` that is named, the places of the index that name it, in order.
    fn senders(&self) -> HashMap<Place, Vec<Place>> {
        let mut senders = HashMap::<_, Vec<_>>::new();
        for place in places(&self.index.shape) {
            if let Some(target) = self.target(&place) {
                senders.entry(target).or_default().push(place);
            }
        }
        senders
    }

    pub fn taken(&self) -> Model {
        let element =
            |at: &[usize]| self.target(at).map_or(&ZERO[..], |target| self.x.get(&target));
        Model::dense(self.x.dtype, &self.index.shape).filled(element)
    }

    /// Which of these places wins a maximum or a minimum, or `None` if `x` does.
    fn winner(&self, target: &[usize], senders: &[Place]) -> Option<usize> {
        let own = self.includes_x.then(|| (None, number(&self.x, target)));
        let terms =
            senders.iter().enumerate().map(|(at, place)| (Some(at), number(&self.values, place)));
        let better = |held: (_, Number), next: (_, Number)| {
            let wins = if self.fold == Fold::Max { next.1 > held.1 } else { next.1 < held.1 };
            if wins || next.1.is_nan() && !held.1.is_nan() { next } else { held }
        };
        own.into_iter().chain(terms).reduce(better).unwrap().0
    }

    /// `x` after the op, in its own strides.
    pub fn put(&self, scale: impl Fn(Number) -> Number) -> Model {
        let (mut out, element) = (self.x.clone(), ElementType::of(self.x.dtype));
        for (target, senders) in self.senders() {
            let total = || {
                let terms: Vec<_> =
                    senders.iter().map(|place| scale(number(&self.values, place))).collect();
                let start = if self.includes_x {
                    self.x.get(&target)
                } else {
                    &ZERO[..self.x.dtype.size()]
                };
                sum(Some((element.read)(start)), &terms)
            };
            let rounded = |number| (element.bits)(number).to_le_bytes();
            match self.fold {
                Fold::Assign => out.set(&target, self.values.get(&senders[senders.len() - 1])),
                Fold::Sum => out.set(&target, &rounded(total())),
                Fold::Mean => out.set(
                    &target,
                    &rounded(total().over(senders.len() + usize::from(self.includes_x))),
                ),
                Fold::Max | Fold::Min => {
                    if let Some(at) = self.winner(&target, &senders) {
                        out.set(&target, self.values.get(&senders[at]));
                    }
                }
            }
        }
        out
    }

    /// The gradients of `x` and of the values.
    pub fn put_grads(&self, out_grad: &Model) -> [Model; 2] {
        let (dtype, element) = (self.x.dtype, ElementType::of(self.x.dtype));
        let mut x_grad = Model::dense(dtype, &self.x.shape).filled(|at| out_grad.get(at));
        let mut values_grad = Model::dense(dtype, &self.index.shape);
        for (target, senders) in self.senders() {
            let terms = if self.fold == Fold::Mean {
                senders.len() + usize::from(self.includes_x)
            } else {
                1
            };
            let share = (element.bits)(number(out_grad, &target).over(terms)).to_le_bytes();
            let heir = match self.fold {
                Fold::Sum | Fold::Mean => None,
                Fold::Assign => Some(Some(senders.len() - 1)),
                Fold::Max | Fold::Min => Some(self.winner(&target, &senders)),
            };
            let grad_of = |term| if heir.is_none_or(|heir| heir == term) { &share } else { &ZERO };
            x_grad.set(&target, if self.includes_x { grad_of(None) } else { &ZERO });
            senders
                .iter()
                .enumerate()
                .for_each(|(at, place)| values_grad.set(place, grad_of(Some(at))));
        }
        [x_grad, values_grad]
    }
}

impl Model {
    /// The same elements, densely.
    pub fn packed(&self) -> Self {
        Self::dense(self.dtype, &self.shape).filled(|at| self.get(at))
    }
}
