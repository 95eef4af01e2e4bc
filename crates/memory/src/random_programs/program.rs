//! A random program, as plain data.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

pub(super) const SLOTS: usize = 6;
/// On each device.
pub(super) const STREAMS: usize = 3;
pub(super) const GRAPHS: usize = 2;

/// A device number wraps around, so that a program runs on any platform.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Memory {
    Cpu,
    Pinned(usize),
    Device(usize),
}

/// How much of its buffers an op uses. The numbers of a part wrap around too.
#[derive(Debug, Clone, Copy)]
pub(super) enum Extent {
    Whole,
    Part { len: usize, to: usize, from: usize },
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Action {
    Upload { salt: u32 },
    Fill { value: u32 },
    Copy { from: usize, on_source_device: bool },
    Mix { from: usize, salt: u32 },
}

/// A write to the buffer in slot `to`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Op {
    pub(super) to: usize,
    pub(super) action: Action,
    pub(super) extent: Extent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Disposal {
    Drop,
    Forget,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Borrow {
    Read,
    Write { salt: u32 },
}

/// A `stream` is one of those on the device that the step needs. `None` means the blocking form.
#[derive(Debug, Clone)]
pub(super) enum Step {
    Allocate { slot: usize, old: Disposal, memory: Memory, units: usize, stream: Option<usize> },
    Run { op: Op, stream: Option<usize> },
    Download { slot: usize, stream: Option<usize> },
    HostUse { slot: usize, borrow: Borrow, guard: Disposal },
    Capture { graph: usize, device: usize, ops: Vec<Op> },
    Replay { graph: usize, stream: usize, under: Option<Borrow> },
    DropGraph { graph: usize },
    NewStream { device: usize, stream: usize, old: Disposal },
    Delay { device: usize, stream: usize },
    Synchronize { device: usize, stream: usize },
    Trim { memory: Memory },
}

#[derive(Debug)]
pub(super) struct Program {
    pub(super) devices: usize,
    pub(super) has_native_graphs: bool,
    pub(super) is_caching: bool,
    /// Whether it may call `mem::forget`. If not, it must leave nothing behind.
    pub(super) may_leak: bool,
    /// Fills the slots, before any thread starts.
    pub(super) prelude: Vec<Step>,
    pub(super) threads: Vec<Vec<Step>>,
}

struct Generator {
    random: Xoshiro256PlusPlus,
    may_leak: bool,
    has_kernels: bool,
}

impl Program {
    pub(super) fn new(seed: u64) -> Self {
        Self::generate(seed, true)
    }

    /// Only copies and fills on the devices.
    pub(super) fn without_kernels(seed: u64) -> Self {
        Self::generate(seed, false)
    }

    /// That, on one thread.
    pub(super) fn without_threads_or_kernels(seed: u64) -> Self {
        let program = Self::without_kernels(seed);
        Self { threads: vec![program.threads.concat()], ..program }
    }

    fn generate(seed: u64, has_kernels: bool) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let may_leak = random.random_ratio(1, 4);
        let mut generator = Generator { random, may_leak, has_kernels };
        let threads = [1, 1, 1, 1, 2, 3][generator.below(6)];
        let steps = (20 + generator.below(60)) / threads;
        Self {
            devices: 1 + generator.below(2),
            has_native_graphs: generator.one_in(2),
            is_caching: !generator.one_in(5),
            may_leak,
            prelude: (0..SLOTS).flat_map(|slot| generator.allocation(slot)).collect(),
            threads: (0..threads)
                .map(|_| (0..steps).flat_map(|_| generator.steps()).collect())
                .collect(),
        }
    }
}

impl Generator {
    fn below(&mut self, count: usize) -> usize {
        self.random.random_range(..count)
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    fn disposal(&mut self) -> Disposal {
        if self.may_leak && self.one_in(6) { Disposal::Forget } else { Disposal::Drop }
    }

    fn memory(&mut self) -> Memory {
        match self.below(12) {
            0 => Memory::Cpu,
            1..5 => Memory::Pinned(self.below(2)),
            _ => Memory::Device(usize::from(self.one_in(4))),
        }
    }

    /// Blocking calls are rare, as each one ends work that a later step could race with.
    fn stream(&mut self) -> Option<usize> {
        (!self.one_in(10)).then(|| self.below(STREAMS))
    }

    fn borrow(&mut self) -> Borrow {
        if self.one_in(2) { Borrow::Read } else { Borrow::Write { salt: self.random.random() } }
    }

    fn source_free_action(&mut self) -> Action {
        let value = self.random.random();
        if self.one_in(2) { Action::Upload { salt: value } } else { Action::Fill { value } }
    }

    fn op(&mut self) -> Op {
        let to = self.below(SLOTS);
        let from = (to + 1 + self.below(SLOTS - 1)) % SLOTS;
        let action = match self.below(4) {
            0 => self.source_free_action(),
            1 if self.has_kernels => Action::Mix { from, salt: self.random.random() },
            _ => Action::Copy { from, on_source_device: self.one_in(2) },
        };
        let [len, at, from] = [(); 3].map(|()| self.below(1 << 16));
        let extent =
            if self.one_in(2) { Extent::Whole } else { Extent::Part { len, to: at, from } };
        Op { to, action, extent }
    }

    /// A new buffer is usually written at once, or most steps would only find it unwritten.
    fn allocation(&mut self, slot: usize) -> Vec<Step> {
        let (old, memory, stream) = (self.disposal(), self.memory(), self.stream());
        let mut steps =
            vec![Step::Allocate { slot, old, memory, units: 1 + self.below(3), stream }];
        if !self.one_in(10) {
            let op = Op { to: slot, action: self.source_free_action(), extent: Extent::Whole };
            // On another stream, the write must wait for the block's last owner.
            steps.push(Step::Run {
                op,
                stream: if self.one_in(2) { stream } else { self.stream() },
            });
        }
        steps
    }

    fn steps(&mut self) -> Vec<Step> {
        let (slot, graph, stream) = (self.below(SLOTS), self.below(GRAPHS), self.below(STREAMS));
        let device = usize::from(self.one_in(4));
        vec![match self.below(100) {
            0..10 => return self.allocation(slot),
            10..15 => Step::Download { slot, stream: self.stream() },
            15..27 => Step::HostUse { slot, borrow: self.borrow(), guard: self.disposal() },
            27..33 => Step::Capture {
                graph,
                device,
                ops: (0..=self.below(4)).map(|_| self.op()).collect(),
            },
            33..45 => Step::Replay { graph, stream, under: self.one_in(4).then(|| self.borrow()) },
            45 => Step::DropGraph { graph },
            46..49 => Step::NewStream { device, stream, old: self.disposal() },
            49 => Step::Synchronize { device, stream },
            50..52 => Step::Trim { memory: self.memory() },
            52..62 if self.has_kernels => Step::Delay { device, stream },
            _ => Step::Run { op: self.op(), stream: self.stream() },
        }]
    }
}
