//! The program as a user runs it, on good files and bad.

use std::path::Path;
use std::process::{Command, Output};

use rstest::rstest;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use tempfile::TempDir;

fn run(model: Option<&Path>) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_quickstart"));
    command.args(model).env("RUST_BACKTRACE", "1").output().unwrap()
}

fn run_on(bytes: &[u8]) -> Output {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("model.safetensors");
    std::fs::write(&path, bytes).unwrap();
    run(Some(&path))
}

/// The bytes take every value, so some elements are NaN.
fn checkpoint(tensors: &[(&str, Dtype, &[usize])]) -> Vec<u8> {
    let data: Vec<u8> = (0..=u8::MAX).rev().cycle().take(4096).collect();
    let views = tensors.iter().map(|&(name, dtype, shape)| {
        let bytes = shape.iter().product::<usize>() * dtype.bitsize() / 8;
        (name, TensorView::new(dtype, shape.to_vec(), &data[..bytes]).unwrap())
    });
    safetensors::serialize(views, None).unwrap()
}

/// Its header has more than 20 bytes, and its data has 48.
fn small() -> Vec<u8> {
    checkpoint(&[("weight", Dtype::F32, &[4, 3])])
}

fn with_header(header: &str) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat()
}

#[track_caller]
fn assert_shows(output: Output, parts: &[&str]) {
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.starts_with("device") && parts.iter().all(|part| text.contains(part)), "{text}");
    assert_eq!([text.matches("the same bits").count(), text.matches("GB/s").count()], [2, 4]);
}

#[track_caller]
fn assert_refuses(output: Output, cause: &str) {
    assert!(output.status.code() == Some(1) && output.stdout.is_empty(), "{output:?}");
    let text = String::from_utf8(output.stderr).unwrap();
    assert!(text.starts_with("error: ") && text.lines().count() == 1, "{text}");
    assert!(text.contains("model.safetensors") && text.contains(cause), "{text}");
}

#[test]
fn with_no_argument_it_uses_the_built_in_model() {
    assert_shows(run(None), &["built in", "embedding.weight"]);
}

#[test]
fn it_takes_the_largest_float_matrix_and_counts_what_it_skips() {
    let bytes = checkpoint(&[
        ("conv", Dtype::BF16, &[5, 3, 3, 3]),
        ("linear", Dtype::F64, &[10, 10]),
        ("long", Dtype::F16, &[999]),
        ("scalar", Dtype::F32, &[]),
        ("empty", Dtype::F32, &[0, 7]),
        ("ids", Dtype::I64, &[20, 20]),
        ("mask", Dtype::BOOL, &[3]),
        ("quantised", Dtype::F8_E4M3, &[30, 30]),
    ]);
    let matrix = "conv, bf16 [5, 3, 3, 3] flattened to [5, 27]";
    assert_shows(run_on(&bytes), &[matrix, "5 float tensors", "2 of integer", "1 of a type"]);
}

#[test]
fn a_header_whose_length_looks_like_a_pickle_is_read() {
    let header = r#"{"weight":{"dtype":"F16","shape":[1,1],"data_offsets":[0,2]}}"#;
    let bytes = [with_header(&format!("{header:640}")), vec![1, 2]].concat();
    assert_eq!(bytes[..2], [0x80, 2]);
    assert_shows(run_on(&bytes), &["weight, f16 [1, 1]"]);
}

#[rstest]
#[case::empty(b"", "empty")]
#[case::cut_in_the_length(&small()[..5], "cut off in its header")]
#[case::cut_in_the_header(&small()[..28], "cut off in its header, after 20 of")]
#[case::cut_in_the_data(&small()[..small().len() - 1], "cut off in its data, after 47 of 48")]
#[case::too_long(&[small(), vec![0; 3]].concat(), "3 bytes after its last tensor")]
#[case::damaged_header(&with_header("{\"weight\": ?}"), "header is damaged")]
#[case::wrong_offsets(
    &with_header(r#"{"a":{"dtype":"F32","shape":[2],"data_offsets":[8,0]}}"#),
    "header is damaged"
)]
#[case::zip(b"PK\x03\x04\0\0\x08\x08\0\0\0\0archive/data.pkl", "zip archive")]
#[case::pickle(b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "pickle")]
#[case::gguf(b"GGUF\x03\0\0\0\x01\0\0\0\0\0\0\0", "GGUF")]
#[case::text(b"<!DOCTYPE html>\n<title>404</title>\n", "it is text")]
#[case::lfs_pointer(b"version https://git-lfs.github.com/spec/v1\nsize 548105171\n", "Git LFS")]
#[case::unknown(&[0xFF; 100], "unknown format")]
#[case::no_tensor(&checkpoint(&[]), "no float tensor")]
#[case::no_float(&checkpoint(&[("ids", Dtype::I32, &[2, 2])]), "no float tensor")]
#[case::no_matrix(&checkpoint(&[("a", Dtype::F32, &[9]), ("b", Dtype::F32, &[0, 9])]), "no matrix")]
fn a_bad_file_gets_one_line(#[case] bytes: &[u8], #[case] cause: &str) {
    assert_refuses(run_on(bytes), cause);
}

#[test]
fn a_missing_file_and_a_folder_get_one_line() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("model.safetensors");
    assert_refuses(run(Some(&path)), &std::fs::File::open(&path).unwrap_err().to_string());
    std::fs::create_dir(&path).unwrap();
    assert_refuses(run(Some(&path)), "folder");
}
