//! Programs that must not compile, each with the compiler's reason.

// The refusals are the same for every target, and the host's build checks them.
#[cfg(not(cross))]
#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
