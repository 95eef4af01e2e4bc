//! The tables whose offsets do not fit in 32 bits, for the tests of each family.

use scull_memory::Allocator;
use scull_phi::{DeviceContext, Result};

pub const WIDTH: usize = 8960;

/// Calls `check` with each table's row count and three of its rows, one table at a time.
pub fn for_each_table(
    context: &DeviceContext,
    check: fn(&DeviceContext, usize, [usize; 3]) -> Result<()>,
) -> Result<()> {
    // Row 239,674 holds element 2^31, and row 479,349 holds element 2^32.
    for (rows, picked) in
        [(262_144, [239_673, 239_674, 262_143]), (479_360, [479_349, 479_350, 479_359])]
    {
        check(context, rows, picked)?;
        Allocator::of(context.place()).trim()?;
    }
    Ok(())
}

/// The picked rows, their neighbours, and the first ones, where an offset that wrapped would land.
pub fn telling_rows(rows: usize, picked: [usize; 3]) -> impl Iterator<Item = usize> {
    (0..12).chain(picked[0] - 2..picked[1] + 3).chain(rows - 2..rows)
}
