//! Compiles and links for FreeBSD and macOS, with the headers and stub libraries that Zig ships.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::{cache, packages, process::Run, write_script};

const VERSION: &str = "0.15.2";

/// Zig has no stubs for these libraries, of which Muster calls nothing.
const FREEBSD: &str = r#"for word; do
    shift
    case $word in -lkvm | -lmemstat | -lprocstat | -ldevstat) ;; *) set -- "$@" "$word" ;; esac
done
exec "$here/zig/zig" cc -target x86_64-freebsd -fno-sanitize=undefined -Wno-unused-command-line-argument "$@""#;

/// LLVM's linker takes the options of Apple's. Zig's own ignores a list of exports.
const MACOS: &str = r#"exec "$here/zig/zig" clang -target arm64-apple-macos13 -isysroot "$here/sdk" \
    -resource-dir "$here/zig/lib" -fuse-ld=lld -B "$(rustc --print target-libdir)/../bin/gcc-ld" \
    -Wno-unused-command-line-argument "$@""#;

fn entry() -> String {
    cache::versioned("zig-tools", [VERSION, FREEBSD, MACOS])
}

fn folder() -> PathBuf {
    cache::folder().unwrap_or_default().join(entry())
}

/// The C compiler for a target. It exists after [`configure`].
pub fn cc(target: &str) -> PathBuf {
    folder().join(target)
}

/// Makes cargo link for `target`.
pub fn configure(cargo: &mut Command, target: &str) -> Result<()> {
    let prefix = packages::pip(&format!("zig-{VERSION}"), &[&format!("ziglang=={VERSION}")])?;
    cache::entry(&entry(), |folder| write_tools(folder, &prefix))?;
    cargo.arg(format!("--config=target.{target}.linker={:?}", cc(target)));
    cargo.env("SDKROOT", folder().join("sdk")).env("MACOSX_DEPLOYMENT_TARGET", "13.0");
    Ok(())
}

fn write_tools(folder: &Path, prefix: &Path) -> Result<()> {
    let mut python = Command::new(prefix.join("bin/python"));
    let zig = PathBuf::from(
        python.args(["-c", "import ziglang; print(ziglang.__path__[0])"]).read()?.trim(),
    );
    symlink(&zig, folder.join("zig"))?;
    fs::create_dir_all(folder.join("sdk/usr/lib"))?;
    symlink(zig.join("lib/libc/include/any-macos-any"), folder.join("sdk/usr/include"))?;
    // The first holds the next three on macOS too. Nothing calls the last.
    for name in ["System", "c", "m", "pthread", "iconv"] {
        symlink(
            zig.join("lib/libc/darwin/libSystem.tbd"),
            folder.join(format!("sdk/usr/lib/lib{name}.tbd")),
        )?;
    }
    write_script(&folder.join("x86_64-unknown-freebsd"), FREEBSD)?;
    write_script(&folder.join("aarch64-apple-darwin"), MACOS)
}
