//! Programs that must not compile, each with the compiler's reason.

#[test]
#[cfg_attr(
    target_arch = "x86",
    ignore = "the host's build checks this; a cross build has no `std`"
)]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
