//! An emulated Linux machine, for what this one cannot offer. `xtask/suites/guest/boot.sh` lists its
//! devices and mounts.
//!
//! It sees this machine's files, and its changes to them are discarded. It has no network card, needs
//! no KVM, and its timings mean nothing. Its packages are unpacked in the cache, not installed.

use std::{
    ffi::OsStr,
    fs::{self, File},
    os::unix::{
        fs::{PermissionsExt, symlink},
        process::{CommandExt, ExitStatusExt},
    },
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use tempfile::TempDir;

use crate::{
    accept::fixture,
    support::{
        cache, files_under,
        process::{Outcome, Run},
        write,
    },
};

/// Unpacked even if this machine has them, because they are used by their paths.
const OWN_PACKAGES: [&str; 5] =
    ["busybox-static", "kmod", "qemu-system-x86", "qemu-system-data", "seabios"];
/// Unpacked with their dependencies, as far as this machine lacks them.
const SHARED_PACKAGES: [&str; 5] =
    ["qemu-system-x86", "iproute2", "nfs-kernel-server", "ibverbs-providers", "libfabric-bin"];
/// What the first process needs to mount the root.
const EARLY_MODULES: [&str; 4] = ["virtio_pci", "9pnet_virtio", "9p", "overlay"];
const NUMA_NODES: u32 = 2;
const CPUS_PER_NODE: u32 = 2;
const GIB_PER_NODE: u32 = 2;
const BOOT_SECONDS: u64 = 600;
/// The status of a command that `timeout` has ended.
const OVERDUE: i32 = 124;

pub struct Guest {
    /// The unpacked packages.
    tree: PathBuf,
    /// The kernel's release.
    release: String,
}

impl Guest {
    /// Downloads the packages on first use, which needs Debian and root.
    pub fn prepare() -> Result<Self> {
        let tree = cache::entry("guest-1", unpack)?;
        Ok(Self { release: release_in(&tree)?, tree })
    }

    /// Boots once, and runs the commands in turn as root, each for at most `seconds`. A command has
    /// the folder and the variables that were set on it, and none of this process's.
    pub fn run(&self, commands: &[&Command], seconds: u64) -> Result<Vec<Outcome>> {
        let job = TempDir::new()?;
        let job = job.path();
        self.make_initrd(job)?;
        fs::copy(fixture("guest/boot.sh"), job.join("boot.sh"))?;
        let lines = commands.iter().map(|command| shell_line(command, seconds));
        write(job.join("commands"), lines.collect::<Result<String>>()?)?;
        let emulator = self.emulator(job).within(BOOT_SECONDS + seconds * commands.len() as u64)?;
        let outcome = |(index, command): (usize, &&Command)| {
            let text = |name: &str| {
                let bytes = fs::read(job.join(name)).unwrap_or_default();
                String::from_utf8_lossy(&bytes).into_owned()
            };
            let result = text(&format!("{index}.result"));
            let Some((code, elapsed)) = result.trim().split_once(' ') else {
                bail!("the guest stopped early: {emulator}\nIts console:\n{}", text("console"));
            };
            let code: i32 = code.parse()?;
            Ok(Outcome {
                command: format!("{command:?}"),
                status: (code != OVERDUE).then(|| ExitStatus::from_raw(code << 8)),
                elapsed: Duration::from_secs(elapsed.parse()?),
                stdout: text(&format!("{index}.stdout")),
                stderr: text(&format!("{index}.stderr")),
            })
        };
        commands.iter().enumerate().map(outcome).collect()
    }

    fn make_initrd(&self, job: &Path) -> Result<()> {
        let (folder, busybox) = (job.join("initrd"), self.tree.join("bin/busybox"));
        fs::create_dir(&folder)?;
        fs::copy(&busybox, folder.join("busybox"))?;
        fs::copy(fixture("guest/init.sh"), folder.join("init"))?;
        fs::set_permissions(folder.join("init"), fs::Permissions::from_mode(0o755))?;
        let plan = kmod(&self.tree, "modprobe")
            .args(["--show-depends", "-S", &self.release, "-d"])
            .arg(&self.tree)
            .arg("-a")
            .args(EARLY_MODULES)
            .read()?;
        let modules = plan.lines().filter_map(|line| line.strip_prefix("insmod ")).map(str::trim);
        let mut names = String::from("busybox\ninit\n");
        for (index, module) in modules.unique().enumerate() {
            // The names sort in the order of loading.
            let name = format!("{index:02}.ko");
            fs::copy(module, folder.join(&name))?;
            names += &format!("{name}\n");
        }
        write(job.join("names"), names)?;
        Command::new(busybox)
            .args(["cpio", "-o", "-H", "newc"])
            .current_dir(&folder)
            .stdin(File::open(job.join("names"))?)
            .stdout(File::create(job.join("initrd.cpio"))?)
            .read()
            .map(drop)
    }

    fn emulator(&self, job: &Path) -> Command {
        let mut qemu = Command::new(self.tree.join("usr/bin/qemu-system-x86_64"));
        qemu.env("LD_LIBRARY_PATH", self.tree.join("usr/lib/x86_64-linux-gnu")).current_dir(job);
        for firmware in ["qemu", "seabios"] {
            qemu.arg("-L").arg(self.tree.join("usr/share").join(firmware));
        }
        qemu.args(["-nodefaults", "-no-reboot", "-display", "none", "-nic", "none"])
            .args(["-accel", "tcg,thread=multi", "-cpu", "Nehalem"])
            .args(["-smp", &format!("sockets={NUMA_NODES},cores={CPUS_PER_NODE}")])
            .args(["-m", &format!("{}G", NUMA_NODES * GIB_PER_NODE)])
            .arg("-kernel")
            .arg(self.tree.join(format!("boot/vmlinuz-{}", self.release)))
            .args(["-initrd", "initrd.cpio", "-serial", "file:console"])
            // On a busy host the kernel would find its timer too slow, and panic.
            .args(["-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check"]);
        for node in 0..NUMA_NODES {
            let (first, last) = (node * CPUS_PER_NODE, (node + 1) * CPUS_PER_NODE - 1);
            qemu.args([
                "-object",
                &format!("memory-backend-ram,id=ram{node},size={GIB_PER_NODE}G"),
            ])
            .args(["-numa", &format!("node,memdev=ram{node},cpus={first}-{last}")]);
        }
        let shares =
            [("host", Path::new("/"), "on"), ("tree", &self.tree, "on"), ("job", job, "off")];
        for (tag, path, read_only) in shares {
            let path = path.display().to_string().replace(',', ",,");
            qemu.arg("-virtfs").arg(format!(
                "local,mount_tag={tag},path={path},readonly={read_only},security_model=none,multidevs=remap"
            ));
        }
        qemu
    }
}

/// A call of `run` in `boot.sh`.
fn shell_line(command: &Command, seconds: u64) -> Result<String> {
    let text = |word: &OsStr| word.to_str().map(String::from).context("a word is not UTF-8");
    let folder = command.get_current_dir().unwrap_or(Path::new("/tmp"));
    let mut words = vec![seconds.to_string(), text(folder.as_os_str())?];
    for (name, value) in command.get_envs().filter_map(|(name, value)| Some((name, value?))) {
        words.push(format!("{}={}", text(name)?, text(value)?));
    }
    for word in [command.get_program()].into_iter().chain(command.get_args()) {
        words.push(text(word)?);
    }
    Ok(format!("run {}\n", shlex::try_join(words.iter().map(String::as_str))?))
}

/// One of the programs that `kmod` stands for.
fn kmod(tree: &Path, name: &str) -> Command {
    let mut command = Command::new(tree.join("bin/kmod"));
    command.arg0(name);
    command
}

fn release_in(tree: &Path) -> Result<String> {
    let entry = fs::read_dir(tree.join("lib/modules"))?.next().context("there is no kernel")??;
    Ok(entry.file_name().to_string_lossy().into_owned())
}

fn unpack(tree: &Path) -> Result<()> {
    // The tree is laid over a root whose /bin, /sbin and /lib are links.
    for name in ["bin", "sbin", "lib"] {
        let target = Path::new("usr").join(name);
        fs::create_dir_all(tree.join(&target))?;
        symlink(target, tree.join(name))?;
    }
    let downloads = TempDir::new()?;
    {
        let _lock = cache::lock("apt")?;
        Command::new("apt-get").args(["-q", "update"]).read()?;
        let depends = Command::new("apt-cache").args(["depends", "linux-image-amd64"]).read()?;
        let kernel = depends.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
        let plan = Command::new("apt-get")
            .args(["--simulate", "install", "--no-install-recommends"])
            .args(SHARED_PACKAGES)
            .read()?;
        let missing = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        Command::new("apt-get")
            .args(["-q", "download", kernel.context("apt knows no kernel")?])
            .args(missing.chain(OWN_PACKAGES).unique())
            .current_dir(&downloads)
            .read()?;
    }
    let archive = downloads.path().join("files.tar");
    for package in files_under(downloads.path(), "deb") {
        let files = File::create(&archive)?;
        Command::new("dpkg-deb").arg("--fsys-tarfile").arg(package).stdout(files).read()?;
        let mut tar = Command::new("tar");
        tar.args(["--keep-directory-symlink", "-xf"]).arg(&archive).current_dir(tree).read()?;
    }
    kmod(tree, "depmod").arg("-b").arg(tree).arg(release_in(tree)?).read().map(drop)
}
