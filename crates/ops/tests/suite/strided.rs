//! Strided tensors drawn at random, with a copy of their storage on the host to work out results on.

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use scull_phi::{DType, DenseTensor, DeviceContext, KernelBackend, StridedView, StridedViewMut};
use scull_platform::Place;

use super::data::{floats, noise};
use super::elements::{ElementType, float_bytes};
use super::sweep::repeats;

/// Runs `check` with the same seeds each time, and names the one that fails.
pub fn for_seeds(context: &DeviceContext, cases: usize, check: impl Fn(&mut StdRng)) {
    struct Blame(usize);
    impl Drop for Blame {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("the seed is {}", self.0);
            }
        }
    }
    // A GPU has more code paths to cover, and its tests are built with optimisation.
    let times = if context.kernel_backend() == KernelBackend::Cuda { 15 } else { 1 };
    for seed in 0..repeats(cases * times) {
        let _blame = Blame(seed);
        check(&mut StdRng::seed_from_u64(seed as u64));
    }
}

pub fn one_of<T: Copy>(random: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(random).unwrap()
}

/// Lengths around those of a pack and of a tile.
pub fn shape(random: &mut StdRng, least_rank: usize) -> Vec<usize> {
    const LENGTHS: [usize; 13] = [1, 2, 3, 4, 5, 8, 16, 17, 32, 36, 64, 68, 131];
    let most = if cfg!(debug_assertions) { 3000 } else { 100_000 };
    let rank = one_of(random, &[0, 1, 2, 2, 2, 3, 3, 4, 6, 9]).max(least_rank);
    let mut shape = Vec::new();
    while shape.len() < rank {
        let length = one_of(random, &LENGTHS);
        let fits =
            shape.iter().map(|&length: &usize| length.max(1)).product::<usize>() * length <= most;
        shape.push(if random.random_bool(0.01) {
            0
        } else if fits {
            length
        } else {
            1
        });
    }
    shape.shuffle(random);
    shape
}

/// Every place of a shape, in row-major order.
pub fn places(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut number: usize| {
        let mut place = vec![0; shape.len()];
        for (at, length) in place.iter_mut().zip(shape).rev() {
            (*at, number) = (number % length, number / length);
        }
        place
    })
}

/// The host's copy of a tensor's storage, and where its elements lie there.
#[derive(Clone)]
pub struct Model {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    offset: usize,
    pub bytes: Vec<u8>,
}

impl Model {
    /// No two elements share a place.
    pub fn draw(random: &mut StdRng, dtype: DType, shape: &[usize]) -> Self {
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        if random.random_bool(0.4) {
            order.shuffle(random);
        }
        let (is_padded, mut strides) = (random.random_bool(0.5), vec![0; shape.len()]);
        let (mut reach, mut gaps) = (if is_padded { one_of(random, &[1, 1, 1, 2]) } else { 1 }, 2);
        for axis in order {
            strides[axis] = reach;
            reach *= shape[axis].max(1);
            if is_padded && gaps > 0 {
                (reach, gaps) = (reach + one_of(random, &[0, 1, 4, 16]), gaps - 1);
            }
        }
        let offset = one_of(random, &[0, 0, 0, 1, 2, 16]);
        let (len, seed) = (offset + reach, random.random_range(0..1000));
        let bytes = match ElementType::of(dtype).float {
            Some(_) => float_bytes(dtype, &floats(dtype, len, seed)),
            None => noise(len * dtype.size(), seed),
        };
        Self { dtype, shape: shape.to_vec(), strides, offset, bytes }
    }

    /// The same, but it may repeat along some axes.
    pub fn draw_input(random: &mut StdRng, dtype: DType, shape: &[usize]) -> Self {
        let odds = one_of(random, &[0.0, 0.0, 0.5]);
        let repeats: Vec<bool> = shape.iter().map(|_| random.random_bool(odds)).collect();
        let stored =
            shape.iter().zip(&repeats).map(|(&len, &repeats)| if repeats { 1 } else { len });
        let mut model = Self::draw(random, dtype, &stored.collect::<Vec<_>>());
        model
            .strides
            .iter_mut()
            .zip(repeats)
            .for_each(|(stride, repeats)| *stride *= usize::from(!repeats));
        Self { shape: shape.to_vec(), ..model }
    }

    /// The same, in a shape that only broadcasts to `shape`.
    pub fn draw_smaller(random: &mut StdRng, dtype: DType, shape: &[usize]) -> Self {
        let mut own = shape.to_vec();
        if random.random_bool(0.3) {
            own.drain(..random.random_range(0..=shape.len()));
            own.iter_mut().filter(|_| random.random_bool(0.3)).for_each(|length| *length = 1);
        }
        Self::draw_input(random, dtype, &own)
    }

    pub fn dense(dtype: DType, shape: &[usize]) -> Self {
        let strides = (1..=shape.len()).map(|after| shape[after..].iter().product()).collect();
        let bytes = vec![0; shape.iter().product::<usize>() * dtype.size()];
        Self { dtype, shape: shape.to_vec(), strides, offset: 0, bytes }
    }

    /// `place` may be one of a shape that this broadcasts to.
    fn start_of(&self, place: &[usize]) -> usize {
        let axes = place.iter().rev().zip(self.shape.iter().zip(&self.strides).rev());
        let steps = axes.map(|(at, (&length, stride))| if length == 1 { 0 } else { at * stride });
        (self.offset + steps.sum::<usize>()) * self.dtype.size()
    }

    pub fn get(&self, place: &[usize]) -> &[u8] {
        &self.bytes[self.start_of(place)..][..self.dtype.size()]
    }

    /// From the front of `element`.
    pub fn set(&mut self, place: &[usize], element: &[u8]) {
        let (start, size) = (self.start_of(place), self.dtype.size());
        self.bytes[start..][..size].copy_from_slice(&element[..size]);
    }

    /// A copy in which each element is the front of what `element` gives. The gaps stay.
    pub fn filled<E: AsRef<[u8]>>(&self, element: impl Fn(&[usize]) -> E) -> Self {
        let mut filled = self.clone();
        places(&self.shape).for_each(|place| filled.set(&place, element(&place).as_ref()));
        filled
    }

    /// A long sum that met one would be no test of its order.
    pub fn drop_infinities(&mut self) {
        let read = ElementType::of(self.dtype).read;
        let elements = self.bytes.chunks_mut(self.dtype.size());
        elements
            .filter(|element| !read(element).to_f64().is_finite())
            .for_each(|element| element.fill(0));
    }

    pub fn on(&self, context: &DeviceContext, place: &Place) -> Stored {
        let len = self.bytes.len() / self.dtype.size();
        let host = DenseTensor::from_bytes(&DeviceContext::cpu(), self.dtype, &[len], &self.bytes)
            .unwrap();
        Stored { storage: host.copy_to_place(context, place.clone()).unwrap(), model: self.clone() }
    }

    pub fn upload(&self, context: &DeviceContext) -> Stored {
        self.on(context, context.place())
    }

    /// `tensor` has these bytes, gaps and all.
    #[track_caller]
    pub fn assert_is(&self, tensor: &DenseTensor) {
        self.compare(tensor, |_| false);
    }

    /// The same, but any NaN stands for any other.
    #[track_caller]
    pub fn assert_is_but_for_nans(&self, tensor: &DenseTensor) {
        self.compare(tensor, |element| (ElementType::of(self.dtype).read)(element).is_nan());
    }

    #[track_caller]
    fn compare(&self, tensor: &DenseTensor, is_loose: impl Fn(&[u8]) -> bool) {
        let (got, size) = (tensor.view().into_bytes().to_vec().unwrap(), self.dtype.size());
        assert_eq!((tensor.dtype(), got.len()), (self.dtype, self.bytes.len()));
        for (at, (got, wanted)) in got.chunks(size).zip(self.bytes.chunks(size)).enumerate() {
            let Self { dtype, shape, strides, offset, .. } = self;
            assert!(
                got == wanted || is_loose(got) && is_loose(wanted),
                "{got:02x?} for {wanted:02x?} at {at} of {dtype} {shape:?} by {strides:?} from {offset}"
            );
        }
    }
}

/// A model's storage on some place.
pub struct Stored {
    pub storage: DenseTensor,
    model: Model,
}

impl Stored {
    pub fn view(&self) -> StridedView<'_> {
        let Model { offset, shape, strides, .. } = &self.model;
        self.storage.view().as_strided(*offset, shape, strides).unwrap()
    }

    pub fn view_mut(&mut self) -> StridedViewMut<'_> {
        let Model { offset, shape, strides, .. } = &self.model;
        self.storage.view_mut().as_strided(*offset, shape, strides).unwrap()
    }
}
