//! An op that is several calls of the mechanisms.

use scull_phi::{DType, DenseTensor, DeviceContext, Error, Result, TensorView, TensorViewMut};

use crate::index::grouping::{Grouping, Part, Partners, Parts, Use, Verdicts, keys};
use crate::index::{Bounds, Owners, OwnersArgs, Selection};
use crate::pool::{Hint, Places, Pool, PoolArgs, Terms};

/// With this many groups for each position, a device had better clear them all and pool the rest.
const GROUPS_FOR_FEW: usize = 2;

/// How positions name the rows at one of their two ends.
#[derive(Clone, Copy)]
#[expect(clippy::large_enum_variant, reason = "it lives on the stack of one call")]
pub(super) enum End<'a> {
    /// Each of this many has a row of its own.
    Own(usize),
    Index(Selection<'a>),
    /// Neighbours share a row.
    Runs(Bounds<'a>),
    /// Its places name the rows of the plan's other end.
    Planned {
        keys: Selection<'a>,
        places: Places<'a>,
    },
}

impl End<'_> {
    pub(super) fn rows(&self) -> usize {
        match self {
            Self::Own(rows) => *rows,
            Self::Index(keys) | Self::Planned { keys, .. } => keys.rule.rows(),
            Self::Runs(bounds) => bounds.segments,
        }
    }

    /// For an end that is not used with the plan's other one.
    pub(super) fn unplanned(self) -> Self {
        match self {
            Self::Planned { keys, .. } => Self::Index(keys),
            Self::Own(_) | Self::Index(_) | Self::Runs(_) => self,
        }
    }
}

/// What one step has made for the next.
#[derive(Default)]
pub(super) struct Held {
    keys: Option<DenseTensor>,
    grouping: Option<Grouping>,
}

/// The weights of a call, and the length of a row.
#[derive(Clone, Copy)]
pub(super) struct Columns<'a> {
    pub(super) weights: Option<TensorView<'a>>,
    pub(super) heads: usize,
    pub(super) width: usize,
}

impl Columns<'_> {
    pub(super) fn plain(width: usize) -> Self {
        Self { weights: None, heads: 1, width }
    }
}

/// A bad index or offset stops no step, since on a device it is not known yet. The first is the
/// op's error.
pub(super) struct Steps<'a> {
    pub(super) context: &'a DeviceContext,
    pub(super) op: &'static str,
    pub(super) verdicts: Verdicts<'a>,
    found: Option<Error>,
}

impl<'a> Steps<'a> {
    pub(super) fn run(
        context: &'a DeviceContext,
        op: &'static str,
        verdicts: Verdicts<'a>,
        steps: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut own = Self { context, op, verdicts, found: None };
        let outcome = steps(&mut own);
        own.found.map_or(outcome, Err)
    }

    pub(super) fn carry_on(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error @ (Error::BadIndex { op, .. } | Error::BadOffset { op, .. }))
                if op == self.op =>
            {
                self.found.get_or_insert(error);
                Ok(())
            }
            other => other,
        }
    }

    /// Each position's row, unless that is its own.
    pub(super) fn keys<'t>(
        &mut self,
        end: End<'t>,
        held: &'t mut Option<DenseTensor>,
    ) -> Result<Option<Selection<'t>>> {
        let (context, op) = (self.context, self.op);
        match end {
            End::Own(_) => Ok(None),
            End::Index(keys) | End::Planned { keys, .. } => Ok(Some(keys)),
            End::Runs(bounds) => {
                let owners =
                    held.insert(DenseTensor::empty(context, DType::I32, &[bounds.positions])?);
                self.carry_on(context.call::<Owners>(OwnersArgs {
                    op,
                    bounds,
                    out: owners.view_mut(),
                }))?;
                keys(op, (*owners).view(), bounds.segments).map(Some)
            }
        }
    }

    /// The positions of each row of `end`, and their rows at the `other` end. With `distinct`, `end`
    /// is an index, and only the rows that it names have a segment.
    pub(super) fn places<'t>(
        &mut self,
        [end, other]: [End<'t>; 2],
        distinct: Option<[TensorViewMut<'t>; 2]>,
        held: &'t mut Held,
    ) -> Result<Places<'t>> {
        let (context, op, is_own) = (self.context, self.op, matches!(other, End::Own(_)));
        let bounds = match end {
            End::Own(rows) => Bounds::even(rows, rows),
            End::Runs(bounds) => bounds,
            End::Planned { places, .. } => {
                return Ok(Places { rows: places.rows.filter(|_| !is_own), ..places });
            }
            End::Index(index) => {
                let partners = match other {
                    End::Runs(bounds) if bounds.offsets.is_none() => {
                        Partners::Each(bounds.even_len())
                    }
                    End::Own(_) | End::Index(_) | End::Runs(_) | End::Planned { .. } => {
                        self.keys(other, &mut held.keys)?.map_or(Partners::Each(1), Partners::Index)
                    }
                };
                let (rows, positions) = (end.rows(), index.count);
                let groups = if distinct.is_some() { rows.min(positions) } else { rows };
                let has_few = context.stream().is_some()
                    && positions > 0
                    && groups > GROUPS_FOR_FEW * positions;
                let purpose = if has_few { Use::FewNamed } else { Use::OneCall };
                let parts = Parts { groups, positions, purpose };
                let grouping = held.grouping.insert(Grouping::empty(context, parts)?);
                self.carry_on(grouping.fill(context, index, partners, distinct))?;
                return places_of(op, grouping, (!is_own).then(|| other.rows()));
            }
        };
        Ok(Places { bounds, order: None, rows: self.keys(other, &mut held.keys)?, hint: None })
    }

    pub(super) fn pool(
        &mut self,
        places: Places<'_>,
        terms: Terms<'_>,
        Columns { weights, heads, width }: Columns<'_>,
        out: TensorViewMut<'_>,
    ) -> Result<()> {
        // With nothing to write, there is still the index or the offsets to check.
        if places.bounds.segments == 0 {
            self.check_plan()?;
            return self.keys(End::Runs(places.bounds), &mut None).map(drop);
        }
        if width == 0 {
            return self.pooled(places, Terms::Count, Columns::plain(1)).map(drop);
        }
        let (op, verdicts) = (self.op, self.verdicts);
        let args = PoolArgs { op, places, terms, weights, heads, width, verdicts, out };
        self.carry_on(self.context.call::<Pool>(args))
    }

    /// Reports a plan's bad index again, where no other step would.
    pub(super) fn check_plan(&mut self) -> Result<()> {
        if self.verdicts.iter().all(Option::is_none) {
            return Ok(());
        }
        let nothing = Places { bounds: Bounds::even(1, 0), order: None, rows: None, hint: None };
        self.pooled(nothing, Terms::Count, Columns::plain(1)).map(drop)
    }

    /// [`pool`](Self::pool) into a new matrix.
    pub(super) fn pooled(
        &mut self,
        places: Places<'_>,
        terms: Terms<'_>,
        columns: Columns<'_>,
    ) -> Result<DenseTensor> {
        let shape = [places.bounds.segments, columns.width];
        let mut out = DenseTensor::empty(self.context, terms.out_dtype(), &shape)?;
        self.pool(places, terms, columns, out.view_mut()).map(|()| out)
    }
}

/// The places of a grouping. They name rows of the other end, if that has `other_rows`.
pub(super) fn places_of<'a>(
    op: &'static str,
    grouping: &'a Grouping,
    other_rows: Option<usize>,
) -> Result<Places<'a>> {
    let rows = other_rows.map(|rows| keys(op, grouping.part(Part::Others), rows)).transpose()?;
    Ok(Places {
        bounds: grouping.bounds(),
        order: Some(grouping.part(Part::Order)),
        rows,
        hint: (grouping.parts.purpose == Use::FewNamed)
            .then(|| Hint::Named(grouping.part(Part::Schedule))),
    })
}
