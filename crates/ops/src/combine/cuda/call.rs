//! What every launch of one call shares: its sizes, its grid and its fold.

use bytemuck::Zeroable;
use scull_phi::Result;
use scull_platform::LaunchConfig;

use super::kernels::{Kernels, UnsortedKernels};
use crate::combine::Fold;
use crate::index::Selection;
use crate::support::bindings::combine::{Combine, Extent};
use crate::support::bindings::fold;
use crate::support::bindings::tile::{ROW_THREADS, VECTOR_BYTES};
use crate::support::cuda::{RowLength, blocks_for, grid};

/// Only the device knows how much work there is, so a launch has at most this many blocks for
/// each multiprocessor, and they loop.
pub(super) const RUN_BLOCKS: usize = 4;
pub(super) const SEGMENT_BLOCKS: usize = 32;
const MOST_SLAB_BLOCKS: usize = u16::MAX as usize;

/// One validated call.
pub(super) struct Call<'a> {
    pub(super) selection: Selection<'a>,
    pub(super) kernels: &'static Kernels,
    pub(super) fold: Fold,
    pub(super) row_bytes: usize,
    /// Whether the type has kernels that take vectors, and the rows are aligned for them.
    pub(super) takes_vectors: bool,
    /// Whether it writes a whole table, and not only the rows that are named.
    pub(super) is_fresh: bool,
    /// Whether an engine hosts the stream.
    pub(super) is_hosted: bool,
    pub(super) multiprocessors: usize,
}

impl Call<'_> {
    pub(super) fn row_elements(&self) -> usize {
        self.row_bytes / self.kernels.element_bytes
    }

    pub(super) fn value_bytes(&self) -> usize {
        self.selection.outer * self.selection.count * self.row_bytes
    }

    pub(super) fn table_bytes(&self) -> usize {
        self.selection.outer * self.selection.rule.rows() * self.row_bytes
    }

    /// The parts of a row, of which a thread folds one.
    pub(super) fn packs(&self) -> usize {
        if self.takes_vectors {
            self.row_bytes / VECTOR_BYTES as usize
        } else {
            self.row_elements()
        }
    }

    pub(super) fn unsorted_kernels(&self) -> &'static UnsortedKernels {
        let vectors = self.kernels.vectors.as_ref().filter(|_| self.takes_vectors);
        vectors.unwrap_or(&self.kernels.elements)
    }

    fn slab_blocks(&self) -> usize {
        self.selection.outer.clamp(1, MOST_SLAB_BLOCKS)
    }

    /// A grid for one slab's `items`, with at most about `each` blocks for a multiprocessor.
    pub(super) fn looping_grid(&self, items: usize, each: usize) -> Result<LaunchConfig> {
        let most = (each * self.multiprocessors).div_ceil(self.slab_blocks());
        self.grid(blocks_for(items).clamp(1, most))
    }

    /// A grid of `blocks` for each slab.
    pub(super) fn grid(&self, blocks: usize) -> Result<LaunchConfig> {
        let [blocks, ..] = grid(self.selection.op, blocks)?.grid();
        Ok(LaunchConfig::new_3d([blocks, self.slab_blocks() as u32, 1], [ROW_THREADS, 1, 1]))
    }

    /// The sizes, for a kernel that cuts a row into `packs`.
    pub(super) fn extent(&self, packs: usize) -> Extent {
        Extent {
            length: RowLength::new(packs),
            slabs: self.selection.outer as u64,
            rows: self.selection.rule.rows() as u64,
            count: self.selection.count as u64,
        }
    }

    /// Puts a kernel's parts together.
    pub(super) fn arguments<Segments, Loader, Epilogue>(
        &self,
        packs: usize,
        segments: Segments,
        loader: Loader,
        epilogue: Epilogue,
    ) -> Combine<Segments, Loader, Epilogue> {
        let fold = match self.fold {
            Fold::Sum => fold::Fold::SUM,
            Fold::Mean => fold::Fold::MEAN,
            Fold::Max => fold::Fold::MAX,
            Fold::Min => fold::Fold::MIN,
            Fold::Last => fold::Fold::LAST,
        };
        let extent = self.extent(packs);
        Combine { extent, segments, loader, epilogue, fold, padding_5: Zeroable::zeroed() }
    }
}
