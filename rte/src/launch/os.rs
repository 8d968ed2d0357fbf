//! The launcher's unsafe and Linux-only calls.

use std::ffi::{CStr, CString};
use std::fs;
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};
use rustix::process::{Pid, Resource, Rlimit, Signal};
use rustix::pty::OpenptFlags;
use rustix::termios;
use rustix::thread::CpuSet;

/// Runs `body` in a forked child, which exits with the status that it returns.
pub fn fork(body: impl FnOnce() -> u8) -> io::Result<Pid> {
    // SAFETY: the launcher has started no thread yet, so the child inherits no held lock.
    match unsafe { libc::fork() } {
        0 => {
            let status = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).unwrap_or(1);
            // SAFETY: `_exit` is always sound, and skips the exit handlers, which are the parent's.
            unsafe { libc::_exit(status.into()) }
        }
        pid if pid > 0 => Ok(Pid::from_raw(pid).expect("a positive process id")),
        _ => Err(io::Error::last_os_error()),
    }
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action only reads the current one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Empties the signal mask, which is inherited from whatever started this process.
pub fn unblock_signals() {
    // SAFETY: a signal set is plain data.
    unsafe {
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
    }
}

/// Such as "signal 9 (SIGKILL, Killed)".
pub fn describe_signal(signal: i32) -> String {
    let Some(name) = signal_hook::low_level::signal_name(signal) else {
        return format!("signal {signal}");
    };
    // SAFETY: for a known signal, `strsignal` returns a constant C string.
    let meaning = unsafe { CStr::from_ptr(libc::strsignal(signal)) };
    format!("signal {signal} ({name}, {})", meaning.to_string_lossy())
}

/// Raises the soft limit on descriptors to the hard one, and returns the limit that was inherited.
pub fn raise_descriptor_limit() -> Rlimit {
    static INHERITED: OnceLock<Rlimit> = OnceLock::new();
    *INHERITED.get_or_init(|| {
        let limit = rustix::process::getrlimit(Resource::Nofile);
        let raised = Rlimit { current: limit.maximum, ..limit };
        let _ = rustix::process::setrlimit(Resource::Nofile, raised);
        limit
    })
}

/// Gives ssh or srun the inherited descriptor limit, which srun passes on to the ranks, and a
/// process group of its own, so that Ctrl-C leaves it to carry the signal to them. If `tied`, it
/// gets SIGTERM when this thread ends.
pub fn prepare_agent(command: &mut Command, tied: bool) {
    let limit = raise_descriptor_limit();
    let prepare = move || {
        rustix::process::set_parent_process_death_signal(tied.then_some(Signal::TERM))?;
        Ok(rustix::process::setrlimit(Resource::Nofile, limit)?)
    };
    // SAFETY: `prepare` only makes system calls: it neither allocates nor locks.
    unsafe { command.process_group(0).pre_exec(prepare) };
}

/// Makes orphaned descendants children of this process, so that [`kill_children`] reaches them.
pub fn adopt_orphans() {
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

pub fn kill_children() {
    let me = std::process::id().to_string();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(pid) =
            entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?))
        else {
            continue;
        };
        let stat = fs::read(entry.path().join("stat")).unwrap_or_default();
        // After the name, which may hold anything, come the state and the parent.
        let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
        if after_name.split(|&byte| byte == b' ').nth(2) == Some(me.as_bytes()) {
            let _ = rustix::process::kill_process(pid, Signal::KILL);
        }
    }
}

/// A pipe that only this process can write to. However this process ends, the pipe closes, and
/// the kernel then kills each process group that asked for SIGKILL as its `O_ASYNC` signal.
pub struct Tripwire {
    _writer: OwnedFd,
    path: CString,
}

impl Tripwire {
    pub fn new() -> io::Result<Tripwire> {
        let writer = OwnedFd::from(io::pipe()?.1);
        let path = CString::new(format!("/proc/self/fd/{}", writer.as_raw_fd()))?;
        Ok(Tripwire { _writer: writer, path })
    }
}

/// What a rank is given between fork and exec.
pub struct Inheritance {
    pub descriptor_limit: Rlimit,
    pub cpus: Option<Vec<usize>>,
    /// A descriptor that stays open.
    pub descriptor: Option<RawFd>,
}

/// Makes `command` lead a process group that cannot outlive this process.
pub fn prepare_rank(command: &mut Command, tripwire: &Tripwire, inheritance: Inheritance) {
    const F_SETSIG: i32 = 10;
    let (path, parent) = (tripwire.path.clone(), rustix::process::getpid());
    let cpus = inheritance.cpus.as_ref().map(|cpus| {
        let mut set = CpuSet::new();
        cpus.iter().for_each(|&cpu| set.set(cpu));
        set
    });
    let prepare = move || {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if rustix::process::getppid() != Some(parent) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        // Opening the pipe anew gives this rank a description, and so an owner, of its own.
        if let Ok(wire) = rustix::fs::open(&*path, OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty())
        {
            let wire = wire.into_raw_fd();
            // SAFETY: these commands take an integer and touch no memory.
            unsafe {
                libc::fcntl(wire, libc::F_SETOWN, -libc::getpid());
                libc::fcntl(wire, F_SETSIG, libc::SIGKILL);
                libc::fcntl(wire, libc::F_SETFL, libc::O_ASYNC);
            }
        }
        if let Some(descriptor) = inheritance.descriptor {
            // SAFETY: as above.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) };
        }
        if let Some(cpus) = &cpus {
            rustix::thread::sched_setaffinity(None, cpus)?;
        }
        Ok(rustix::process::setrlimit(Resource::Nofile, inheritance.descriptor_limit)?)
    };
    // SAFETY: `prepare` only makes system calls: it neither allocates nor locks.
    unsafe { command.process_group(0).pre_exec(prepare) };
}

/// Our end and the rank's end of a terminal that passes bytes unchanged.
pub fn pseudo_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = rustix::pty::openpt(flags)?;
    rustix::pty::unlockpt(&ours)?;
    let theirs = rustix::pty::ioctl_tiocgptpeer(&ours, flags)?;
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.make_raw();
    termios::tcsetattr(&theirs, termios::OptionalActions::Now, &modes)?;
    Ok((ours, theirs))
}

/// The user who owns the TCP socket on this host that is connected from `source` to `destination`.
pub fn socket_owner(source: SocketAddrV4, destination: SocketAddrV4) -> io::Result<Option<u32>> {
    owner_by_netlink(source, destination)
        .map_or_else(|| owner_by_table(source, destination), |owner| Ok(Some(owner)))
}

/// One exact look-up, laid out as in sock_diag(7).
fn owner_by_netlink(source: SocketAddrV4, destination: SocketAddrV4) -> Option<u32> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const ESTABLISHED: u8 = 1;
    let mut request = [0; 72];
    request[0..4].copy_from_slice(&72u32.to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&(libc::NLM_F_REQUEST as u16).to_ne_bytes());
    request[16..18].copy_from_slice(&[libc::AF_INET as u8, libc::IPPROTO_TCP as u8]);
    request[20..24].fill(0xff); // in any state
    request[24..26].copy_from_slice(&source.port().to_be_bytes());
    request[26..28].copy_from_slice(&destination.port().to_be_bytes());
    request[28..32].copy_from_slice(&source.ip().octets());
    request[44..48].copy_from_slice(&destination.ip().octets());
    request[64..72].fill(0xff); // with any cookie

    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let kernel = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        flags,
        Some(netlink::SOCK_DIAG),
    )
    .ok()?;
    rustix::net::send(&kernel, &request, SendFlags::empty()).ok()?;
    let mut reply = [0; 88];
    let (length, _) = rustix::net::recv(&kernel, &mut reply, RecvFlags::empty()).ok()?;
    // A socket that has been closed belongs to nobody, and is reported as root's.
    let found = length == reply.len()
        && reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes()
        && reply[17] == ESTABLISHED;
    found.then(|| u32::from_ne_bytes([reply[80], reply[81], reply[82], reply[83]]))
}

/// Slower, since it lists every socket, but there where sandboxes deny netlink.
fn owner_by_table(source: SocketAddrV4, destination: SocketAddrV4) -> io::Result<Option<u32>> {
    let spell = |end: SocketAddrV4| {
        format!("{:08X}:{:04X}", u32::from_ne_bytes(end.ip().octets()), end.port())
    };
    let established = format!(": {} {} 01 ", spell(source), spell(destination));
    let table = fs::read_to_string("/proc/net/tcp")?;
    Ok(table
        .lines()
        .find(|line| line.contains(&established))
        .and_then(|line| line.split_whitespace().nth(7)?.parse().ok()))
}

#[cfg(test)]
mod tests {
    use std::net::{SocketAddr, TcpListener, TcpStream};

    use super::*;

    #[test]
    fn both_methods_find_a_socket_s_owner_until_it_closes() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (SocketAddr::V4(source), SocketAddr::V4(destination)) =
            (client.local_addr().unwrap(), client.peer_addr().unwrap())
        else {
            unreachable!()
        };
        let me = rustix::process::geteuid().as_raw();
        assert_eq!(owner_by_netlink(source, destination), Some(me));
        assert_eq!(owner_by_table(source, destination).unwrap(), Some(me));
        client.shutdown(std::net::Shutdown::Both).unwrap();
        assert_eq!(socket_owner(source, destination).unwrap(), None);
    }
}
