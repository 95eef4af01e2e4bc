//! Misuse that the compiler refuses. Run with `TRYBUILD=overwrite` after changing a program.

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}
