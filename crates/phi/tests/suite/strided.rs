//! Strided views, against a plain list of the places that each one names.

use anyhow::Result;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rstest::rstest;
use scull_phi::{
    DType, DenseTensor, DeviceContext, Error, StridedTensor, StridedView, TensorView, TensorViewMut,
};
use scull_platform::Cpu;

/// A shape, and the element at each of its places in row-major order.
#[derive(Debug, PartialEq)]
struct Model {
    shape: Vec<usize>,
    elements: Vec<u32>,
}

impl Model {
    /// The storage holds its own offsets, and starts at `base`.
    fn of(view: StridedView<'_>, base: u64) -> Self {
        let first = view.address().wrapping_sub(base) as usize / size_of::<u32>();
        Self::made(view.shape(), |place| {
            (first
                + place.iter().zip(view.strides()).map(|(at, stride)| at * stride).sum::<usize>())
                as u32
        })
    }

    fn made(shape: &[usize], element: impl Fn(Vec<usize>) -> u32) -> Self {
        let place = |number: usize| {
            (0..shape.len())
                .map(|axis| number / shape[axis + 1..].iter().product::<usize>() % shape[axis])
                .collect()
        };
        Self {
            shape: shape.to_vec(),
            elements: (0..shape.iter().product()).map(place).map(element).collect(),
        }
    }

    fn at(&self, place: &[usize]) -> u32 {
        self.elements
            [place.iter().zip(&self.shape).fold(0, |number, (at, length)| number * length + at)]
    }

    fn sliced(&self, axis: usize, start: usize, end: usize, step: usize) -> Self {
        let mut shape = self.shape.clone();
        shape[axis] = (start..end).step_by(step).len();
        Self::made(&shape, |mut place| {
            place[axis] = start + place[axis] * step;
            self.at(&place)
        })
    }

    fn permuted(&self, order: &[usize]) -> Self {
        let shape: Vec<_> = order.iter().map(|&axis| self.shape[axis]).collect();
        Self::made(&shape, |place| {
            let mut before = place.clone();
            order.iter().zip(place).for_each(|(&axis, at)| before[axis] = at);
            self.at(&before)
        })
    }
}

fn step<'a>(
    random: &mut StdRng,
    view: StridedView<'a>,
    model: &Model,
) -> Result<(StridedView<'a>, Model)> {
    let (mut shape, rank) = (model.shape.clone(), model.shape.len());
    let axis = random.random_range(0..rank.max(1));
    let signed = axis as isize - if random.random() { rank as isize } else { 0 };
    Ok(match random.random_range(0..7) {
        0 | 1 if rank > 0 => {
            let end = random.random_range(shape[axis] / 2..=shape[axis]);
            let (start, step) = (random.random_range(0..=end / 2), random.random_range(1..4));
            (view.slice(signed, start..end, step)?, model.sliced(axis, start, end, step))
        }
        2 if rank > 0 && shape[axis] > 0 => {
            let (length, at) = (shape[axis], random.random_range(0..shape.remove(axis)));
            let index = at as isize - if random.random() { length as isize } else { 0 };
            (view.select(signed, index)?, Model { shape, ..model.sliced(axis, at, at + 1, 1) })
        }
        3 if rank > 0 => {
            let mut order = Vec::from_iter(0..rank);
            order.swap(axis, rank - 1);
            (view.transpose(signed, -1)?, model.permuted(&order))
        }
        4 => {
            let mut order = Vec::from_iter(0..rank);
            order.shuffle(random);
            (
                view.permute(&order.iter().map(|&axis| axis as isize).collect::<Vec<_>>())?,
                model.permuted(&order),
            )
        }
        5 => {
            shape = [2]
                .into_iter()
                .chain(shape.iter().map(|&length| if length == 1 { 3 } else { length }))
                .collect();
            let within = |(at, length): (&usize, &usize)| at % length;
            let repeated = Model::made(&shape, |place| {
                model.at(&Vec::from_iter(place[1..].iter().zip(&model.shape).map(within)))
            });
            (view.broadcast(&shape)?, repeated)
        }
        _ => {
            shape.insert(axis, 1);
            (view.unsqueeze(axis as isize)?, Model { shape, elements: model.elements.clone() })
        }
    })
}

#[test]
fn any_chain_of_views_names_the_elements_of_a_plain_loop() -> Result<()> {
    for seed in 0..300 {
        let random = &mut StdRng::seed_from_u64(seed);
        let shape: Vec<usize> =
            (0..random.random_range(0..4)).map(|_| random.random_range(1..6)).collect();
        let mut storage = Vec::from_iter(0..shape.iter().product::<usize>() as u32);
        let (mut view, base) =
            (TensorView::new(&storage, &shape)?.strided(), storage.as_ptr() as u64);
        let mut model = Model { shape, elements: storage.clone() };
        for _ in 0..4 {
            (view, model) = step(random, view, &model)?;
            assert_eq!(Model::of(view, base), model, "seed {seed}");
            let is_dense = model.elements.windows(2).all(|pair| pair[1] == pair[0] + 1);
            let dense = view.into_dense().map(|dense| dense.to_vec::<u32>()).transpose()?;
            assert_eq!(dense, is_dense.then(|| model.elements.clone()), "seed {seed}");
        }
        // The same elements can be written exactly if none of them comes twice.
        let (strides, len) = (view.strides().to_vec(), storage.len());
        let offset = model.elements.first().map_or(0, |&first| first as usize);
        let written =
            TensorViewMut::new(&mut storage, &[len])?.as_strided(offset, &model.shape, &strides);
        let distinct = std::collections::HashSet::<_>::from_iter(&model.elements).len();
        assert_eq!(written.is_ok(), distinct == model.elements.len(), "seed {seed}");
    }
    Ok(())
}

#[test]
fn chunks_along_any_axis_hold_each_element_once() -> Result<()> {
    let mut storage = Vec::from_iter(0..60_u32);
    let (base, whole) =
        (storage.as_ptr() as u64, Model { shape: vec![3, 4, 5], elements: storage.clone() });
    for (axis, len) in [(0, 1), (1, 3), (2, 2), (2, usize::MAX)] {
        let chunks = TensorViewMut::new(&mut storage, &whole.shape)?
            .strided()
            .chunks_mut(axis as isize, len)?;
        let starts = (0..whole.shape[axis]).step_by(len);
        assert_eq!(chunks.len(), starts.len());
        let expected =
            starts.map(|start| whole.sliced(axis, start, whole.shape[axis].min(start + len), 1));
        assert!(chunks.map(|chunk| Model::of(chunk.view(), base)).eq(expected));
    }
    Ok(())
}

#[test]
fn the_dense_parts_of_a_split_are_written_apart() -> Result<()> {
    let cpu = DeviceContext::cpu();
    let mut tensor = DenseTensor::zeros(&cpu, DType::U8, &[4, 2])?;
    let (mut first, rest) = tensor.view_mut().split_at_mut(1)?;
    for (value, mut chunk) in (2_u8..).zip(rest.chunks_mut(2)?) {
        chunk.fill(&cpu, value)?;
    }
    first.fill(&cpu, 1_u8)?;
    assert_eq!(tensor.to_vec::<u8>()?, [1, 1, 2, 2, 2, 2, 3, 3]);
    Ok(())
}

type Attempt = fn(TensorViewMut<'_>) -> scull_phi::Result<()>;

#[rstest]
#[case(|x: TensorViewMut<'_>| x.as_strided(1, &[2, 3], &[3, 1]).map(drop), "the view's end 7 is out of range: the count is 6")]
#[case(|x: TensorViewMut<'_>| x.view().as_strided(usize::MAX, &[1], &[1]).map(drop), "the view's end")]
#[case(|x: TensorViewMut<'_>| x.view().as_strided(0, &[3, 3], &[usize::MAX / 2, 1]).map(drop), "too large to address")]
#[case(|x: TensorViewMut<'_>| x.view().as_strided(0, &[2], &[1 << 61]).map(drop), "too large to address")]
#[case(|x: TensorViewMut<'_>| x.view().as_strided(0, &[2], &[1, 1]).map(drop), "the number of strides")]
#[case(|x: TensorViewMut<'_>| x.as_strided(0, &[2, 3], &[2, 1]).map(drop), "may overlap itself")]
#[case(|x: TensorViewMut<'_>| x.as_strided(0, &[2], &[0]).map(drop), "may overlap itself")]
#[case(|x: TensorViewMut<'_>| x.strided().slice(1, ..4, 1).map(drop), "slice end 4 is out of range")]
#[case(|x: TensorViewMut<'_>| x.strided().slice(1, 4.., 1).map(drop), "runs backwards")]
#[case(|x: TensorViewMut<'_>| x.strided().slice(1, .., 0).map(drop), "the step is zero")]
#[case(|x: TensorViewMut<'_>| x.strided().slice(isize::MIN, .., 1).map(drop), "is out of range: the count is 2")]
#[case(|x: TensorViewMut<'_>| x.strided().select(0, -3).map(drop), "index -3 is out of range")]
#[case(|x: TensorViewMut<'_>| x.strided().transpose(0, 2).map(drop), "axis 2 is out of range")]
#[case(|x: TensorViewMut<'_>| x.strided().permute(&[0]).map(drop), "the number of axes")]
#[case(|x: TensorViewMut<'_>| x.strided().permute(&[1, -1]).map(drop), "names axis 1 twice")]
#[case(|x: TensorViewMut<'_>| x.view().strided().broadcast(&[2, 6]).map(drop), "broadcasts to [2, 6], got [2, 3]")]
#[case(|x: TensorViewMut<'_>| x.view().strided().broadcast(&[3]).map(drop), "broadcasts to [3]")]
#[case(|x: TensorViewMut<'_>| x.view().strided().broadcast(&[1 << 62, 2, 3]).map(drop), "too many elements")]
#[case(|x: TensorViewMut<'_>| x.as_strided(0, &[1; 9], &[0; 9])?.unsqueeze(0).map(drop), "at most 9 axes")]
#[case(|x: TensorViewMut<'_>| x.strided().split_at_mut(1, 4).map(drop), "slice end 4 is out of range")]
#[case(|x: TensorViewMut<'_>| x.split_at_mut(3).map(drop), "row range end 3 is out of range")]
#[case(|x: TensorViewMut<'_>| x.chunks_mut(0).map(drop), "the length of a chunk is zero")]
fn a_view_that_cannot_be_is_refused(#[case] attempt: Attempt, #[case] cause: &str) -> Result<()> {
    let message = attempt(TensorViewMut::new(&mut [0_u32; 6], &[2, 3])?).unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
    Ok(())
}

#[test]
fn a_step_longer_than_the_axis_takes_one_place() -> Result<()> {
    let view = TensorView::new(&[5_u32, 6, 7, 8], &[2, 2])?.strided().slice(0, 1.., usize::MAX)?;
    assert_eq!(view.into_dense().unwrap().to_vec::<u32>()?, [7, 8]);
    Ok(())
}

#[test]
fn an_owner_keeps_its_view_after_an_error_and_is_dense_only_when_whole() -> Result<()> {
    static OTHER: [u8; 2] = [8, 9];
    let mut tensor =
        StridedTensor::from(DenseTensor::from_slice(&DeviceContext::cpu(), &[2, 1], &[1_u8, 2])?);
    let stranger = tensor.set_view(|_| Ok(TensorView::new(&OTHER, &[2])?.strided()));
    assert!(matches!(stranger, Err(Error::InvalidArgument { .. })));
    tensor.set_view(|view| view.transpose(0, 1))?;
    let mut tensor = StridedTensor::from(tensor.into_dense().unwrap());
    assert_eq!(*tensor.shape(), [1, 2]);
    tensor.set_view(|view| view.select(1, 1))?;
    assert_eq!(tensor.into_dense().unwrap_err().view().into_dense().unwrap().to_vec::<u8>()?, [2]);
    Ok(())
}

#[test]
fn an_owner_cannot_move_onto_another_tensor_that_lies_in_its_gaps() -> Result<()> {
    let first = Box::leak(Box::new([0_u8; 4])).as_mut_ptr() as u64;
    // SAFETY: the memory is never freed, and the two have different elements.
    let [even, odd] = [0, 1]
        .map(|start| unsafe { StridedTensor::from_raw(Cpu, first + start, DType::U8, &[2], &[2]) });
    let odd: &'static StridedTensor = Box::leak(Box::new(odd?));
    let moved = even?.set_view(|_| odd.view().slice(0, ..1, 1));
    assert!(matches!(moved, Err(Error::InvalidArgument { .. })));
    Ok(())
}
