//! Every form, size and alignment, against the plain loops.

use proptest::sample::select;
use rstest::rstest;
use rstest_reuse::apply;
use scull_ops::Pooling;
use scull_phi::{DType, DeviceContext, KernelBackend};
use scull_test_rig::{Rig, everywhere};

use super::case::{Case, Form};
use super::check::{Uploaded, check};
use crate::suite::data::Spread;
use crate::suite::elements::FLOATS;
use crate::suite::sweep::{for_random, sample, with_threads};

const IS_QUICK: bool = cfg!(debug_assertions);

#[apply(everywhere)]
fn random_calls_have_the_bits_of_plain_loops(rig: Rig) {
    let (most, widths): (usize, &[usize]) =
        if IS_QUICK { (40, &[1, 2, 3, 8, 17]) } else { (700, &[1, 2, 3, 4, 8, 12, 16, 33, 64]) };
    let sizes = ([1..50_usize, 1..50], 0..most, 1..4_usize, select(widths));
    for_random(&rig, (select(&Form::ALL), sizes, 0..1_000_000_usize), |(form, sizes, seed)| {
        let (rows, count, heads, head_width) = sizes;
        check(&rig, Case::new(form, rows, count, [heads, head_width], seed));
    });
}

#[apply(everywhere)]
fn any_size_may_be_zero(rig: Rig) {
    let sizes = [
        ([0, 0], 0, [1, 4]),
        ([0, 3], 0, [1, 4]),
        ([3, 0], 0, [2, 1]),
        ([3, 2], 0, [1, 4]),
        ([3, 2], 6, [0, 4]),
        ([3, 2], 6, [2, 0]),
    ];
    let cases = Form::ALL
        .into_iter()
        .flat_map(|form| sizes.repeat(8).into_iter().map(move |all| (form, all)));
    for (seed, (form, (rows, count, row))) in sample(cases.enumerate()) {
        check(&rig, Case::new(form, rows, count, row, seed));
    }
}

#[apply(everywhere)]
fn segments_around_the_length_of_a_run_keep_the_order(rig: Rig) {
    let counts: &[usize] =
        if IS_QUICK { &[257, 600] } else { &[255, 256, 257, 512, 513, 3000, 20_000, 66_000] };
    let cases =
        Form::ALL.into_iter().flat_map(|form| counts.iter().map(move |&count| (form, count)));
    for (seed, (form, count)) in sample(cases.enumerate()) {
        for (targets, spread) in [(1, Spread::AllEqual), (3, Spread::Uniform), (40, Spread::Zipf)] {
            let row =
                if IS_QUICK { [1, 1] } else { [[1, 1], [2, 4], [1, 40]][(seed + targets) % 3] };
            let case = Case::new(form, [targets + 1, targets], count, row, seed + 100 * targets);
            check(&rig, Case { spreads: [spread; 2], ..case });
        }
    }
}

/// These take several slices, tiles and partial sums, and the kernels for one or two terms a row.
#[apply(everywhere)]
fn wide_rows_keep_the_order(rig: Rig) {
    let rows: &[[usize; 2]] = match IS_QUICK {
        true => &[[2, 130], [1, 1028]],
        false => &[[1, 100], [1, 128], [2, 130], [3, 256], [1, 1028], [1, 4096], [70, 8]],
    };
    let cases = rows.iter().flat_map(|&row| Form::ALL.map(|form| (row, form)));
    for (seed, (row, form)) in sample(cases.enumerate()) {
        check(&rig, Case::new(form, [3, 2], if IS_QUICK { 4 } else { 300 }, row, seed));
        for dtype in FLOATS.into_iter().filter(|_| !IS_QUICK) {
            let case = Case::new(form, [9, 11], 20, row, seed + dtype as usize);
            check(&rig, Case { dtype, pooling: Pooling::Sum, offset: 0, ..case });
        }
    }
}

/// A GPU then gives a lane several packs of a row, or goes through the table in slices.
#[rstest]
#[ignore = "needs a GPU"]
#[case::gpu(Rig::gpu())]
fn many_short_segments_and_tables_past_the_cache_keep_the_order(#[case] rig: Rig) {
    let cases = [
        (Form::Fixed, [50, 40], 80, [2, 9]),
        (Form::Fixed, [50, 40], 120, [1, 200]),
        (Form::Offsets, [50, 480_000], 3000, [1, 9]),
        (Form::Listed, [50, 140_000], 3000, [1, 256]),
        (Form::Planned, [30_000, 300], 120_000, [1, 256]),
    ];
    for (seed, (form, rows, count, row)) in cases.into_iter().enumerate() {
        for dtype in if rows[0] * rows[1] < 10_000 { &FLOATS[..] } else { &[DType::F32] } {
            let (dtype, pooling) = (*dtype, [Pooling::Sum, Pooling::Mean][seed % 2]);
            let case =
                Case { dtype, pooling, offset: 0, ..Case::new(form, rows, count, row, seed) };
            Uploaded::new(&rig, Case { spreads: [Spread::Zipf; 2], ..case })
                .unwrap()
                .check_aggregate();
        }
    }
}

/// A GPU groups a short index by ranges of rows, and pools only the named rows if those are few.
#[apply(everywhere)]
fn edges_are_grouped_alike_for_any_number_of_them_and_of_rows(rig: Rig) {
    let (counts, rows): (&[usize], &[usize]) = match rig.kernel_backend() {
        KernelBackend::Cuda if !IS_QUICK => {
            (&[1, 129, 2033, 10_240, 10_241, 1 << 17, (1 << 17) + 1], &[1, 133, 4097, 270_000])
        }
        KernelBackend::Cuda => (&[129, 10_241], &[133, 40_000]),
        _ => (&[1, 129], &[1, 300]),
    };
    let sizes = counts.iter().flat_map(|&count| rows.iter().map(move |&rows| (count, rows)));
    let forms = [Form::Listed, Form::Listed, Form::Planned, Form::Offsets];
    let cases = sizes.flat_map(|size| forms.map(|form| (form, size)));
    for (seed, (form, (count, rows))) in sample(cases.enumerate()) {
        check(&rig, Case::new(form, [rows; 2], count, [1, 1 + seed % 3], seed));
    }
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let (count, row) = if IS_QUICK { (700, [1, 24]) } else { (30_000, [2, 24]) };
    for (threads, form) in [(1, Form::Offsets), (3, Form::Listed), (7, Form::Planned)] {
        let case =
            Case { spreads: [Spread::Zipf; 2], ..Case::new(form, [90, 60], count, row, threads) };
        with_threads(threads, || check(&DeviceContext::cpu(), case));
    }
}
