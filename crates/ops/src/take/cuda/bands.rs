//! When a take passes over its index once for each band of the table's rows.

use std::ops::RangeInclusive;

use bytemuck::Zeroable;
use scull_phi::Result;
use scull_platform::LaunchConfig;

use crate::index::Selection;
use crate::support::bindings::bands::Bands;
use crate::support::bindings::tile::{ROW_THREADS, VECTOR_BYTES};
use crate::support::cuda::{Divider, grid};

/// Rows are written out of order, so each must fill its sectors of memory.
const SECTOR_BYTES: usize = 32;
const MOST_ROW_BYTES: usize = 16 << 10;
/// Each pass reads the index again, which must cost much less than the row.
const ROW_BYTES_PER_BAND: usize = 64;
const BANDS: RangeInclusive<usize> = 4..=16;
/// Bands slow a sorted or skewed index by about a tenth, so the gain on others must be larger.
const LEAST_POSITIONS_PER_ROW: usize = 4;
/// What a block moves, on average.
const BLOCK_BYTES: usize = 8 << 10;

/// The bands and their grid, if rows repeat and only bands would keep them in the cache.
pub(super) fn choose(
    selection: &Selection<'_>,
    row_bytes: usize,
    cache_bytes: usize,
) -> Result<Option<(Bands, LaunchConfig)>> {
    let (rows, count) = (selection.rule.rows(), selection.count);
    let suits_rows = row_bytes.is_multiple_of(SECTOR_BYTES) && row_bytes <= MOST_ROW_BYTES;
    if selection.outer != 1 || count / LEAST_POSITIONS_PER_ROW < rows || !suits_rows {
        return Ok(None);
    }
    // The output streams through the cache too, so a band should take only a fifth of it.
    let table_bytes = rows * row_bytes;
    let wanted = table_bytes.div_ceil((cache_bytes / 5).max(1));
    let bands = wanted.min(row_bytes / ROW_BYTES_PER_BAND).min(*BANDS.end());
    if !BANDS.contains(&bands) || table_bytes / bands > cache_bytes / 2 {
        return Ok(None);
    }
    let positions = (bands * BLOCK_BYTES / row_bytes).clamp(16, ROW_THREADS as usize);
    let [blocks, ..] = grid(selection.op, count.div_ceil(positions))?.grid();
    let config = LaunchConfig::new_3d([blocks, bands as u32, 1], [ROW_THREADS, 1, 1]);
    let bands = Bands {
        rows: Divider::new(rows.div_ceil(bands)),
        row_vectors: Divider::new(row_bytes / VECTOR_BYTES as usize),
        positions: positions as u32,
        ..Zeroable::zeroed()
    };
    Ok(Some((bands, config)))
}
