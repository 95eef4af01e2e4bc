//! Fetching rows before they are read, since the processor cannot foresee where an index leads.

pub(crate) const CACHE_LINE: usize = 64;
/// Rows of up to this size in all stay in the caches, so that to fetch them early gains nothing.
pub(crate) const CACHED_BYTES: usize = 512 << 10;
/// The rows that a [`Lookahead`] fetches at once.
const STREAMS: usize = 8;
/// Further into a row than this, the processor has caught on by itself.
const FETCHED_BYTES: usize = 4096;
const LEAST_AHEAD: usize = 4;

/// Starts to load the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is only a hint, and every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// The same for every line of a short row.
#[inline(always)]
pub(crate) fn prefetch_row<T>(row: *const T, bytes: usize) {
    let mut offset = 0;
    while offset < bytes {
        prefetch(row.wrapping_byte_add(offset));
        offset += CACHE_LINE;
    }
    prefetch(row.wrapping_byte_add(bytes - 1));
}

/// How many rows ahead to [`prefetch`], so that they arrive in time.
pub(crate) fn rows_ahead(row_bytes: usize) -> usize {
    (FETCHED_BYTES / row_bytes).clamp(LEAST_AHEAD, 32)
}

/// The rows that will be copied next. While one row is copied, a piece of each of these is
/// fetched, because memory serves several streams faster than one.
pub(crate) struct Lookahead {
    /// Each row's next piece, the furthest row first.
    pieces: [*const u8; STREAMS],
    piece_lines: usize,
    /// The lines to fetch for each row that is copied.
    steps: usize,
    /// How far ahead the row for [`push`](Self::push) is.
    pub(crate) distance: usize,
}

impl Lookahead {
    /// `first` stands in for the rows that have not been pushed yet.
    #[inline(always)]
    pub(crate) fn new(row_bytes: usize, first: *const u8) -> Self {
        let lines = row_bytes.min(FETCHED_BYTES).div_ceil(CACHE_LINE);
        let piece_lines = lines.div_ceil(STREAMS);
        let steps = if piece_lines == 1 { lines } else { piece_lines * STREAMS };
        let distance = steps.min(STREAMS) + rows_ahead(row_bytes) - LEAST_AHEAD;
        Self { pieces: [first; STREAMS], piece_lines, steps, distance }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, row: *const u8) {
        for stream in (1..STREAMS).rev() {
            self.pieces[stream] =
                self.pieces[stream - 1].wrapping_add(self.piece_lines * CACHE_LINE);
        }
        self.pieces[0] = row;
    }

    /// Fetches one line. A burst of them would stall the copy.
    #[inline(always)]
    pub(super) fn step(&self, step: usize) {
        if step < self.steps {
            prefetch(self.pieces[step % STREAMS].wrapping_add(step / STREAMS * CACHE_LINE));
        }
    }

    #[inline(always)]
    pub(super) fn steps_from(&self, first: usize) {
        (first..self.steps).for_each(|step| self.step(step));
    }
}
