//! The part of libfabric's binary interface that is used here, the same in 1.x and 2.x.
//!
//! Structures that the library allocates are declared only as far as they are read.
//! A test compares all of this with libfabric's headers.

#[cfg(test)]
mod headers;

use std::ffi::{c_char, c_int, c_void};

/// The interface version asked for: 1.11.
pub const VERSION: u32 = 1 << 16 | 11;

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub const $name: $type = $value;)*

        /// Their names lack libfabric's `FI_`.
        #[cfg(test)]
        const CONSTANTS: &[(&str, u64)] = &[$((stringify!($name), $name as u64)),*];
    };
}

constants! {
    MSG: u64 = 1 << 1;
    RMA: u64 = 1 << 2;
    READ: u64 = 1 << 8;
    WRITE: u64 = 1 << 9;
    RECV: u64 = 1 << 10;
    SEND: u64 = 1 << 11;
    REMOTE_READ: u64 = 1 << 12;
    REMOTE_WRITE: u64 = 1 << 13;
    COMPLETION: u64 = 1 << 24;
    TRANSMIT_COMPLETE: u64 = 1 << 27;
    DELIVERY_COMPLETE: u64 = 1 << 28;
    REMOTE_COMM: u64 = 1 << 52;
    CONTEXT: u64 = 1 << 59;
    CONTEXT2: u64 = 1 << 52;
    ORDER_SAS: u64 = 1 << 8;
    ADDR_UNSPEC: u64 = u64::MAX;

    MR_LOCAL: c_int = 1 << 2;
    MR_VIRT_ADDR: c_int = 1 << 4;
    MR_ALLOCATED: c_int = 1 << 5;
    MR_PROV_KEY: c_int = 1 << 6;
    MR_ENDPOINT: c_int = 1 << 9;

    SOCKADDR: u32 = 1;
    SOCKADDR_IN6: u32 = 3;
    SOCKADDR_IB: u32 = 4;
    EP_RDM: c_int = 3;
    THREAD_DOMAIN: c_int = 3;
    RM_ENABLED: c_int = 2;
    CQ_FORMAT_MSG: c_int = 2;
    WAIT_NONE: c_int = 0;
    WAIT_FD: c_int = 3;
    GETWAIT: c_int = 5;
    ENABLE: c_int = 6;

    EAGAIN: c_int = libc::EAGAIN;
    EAVAIL: c_int = 259;
    ENOKEY: c_int = 266;
}

/// An entry of a function table that is not called.
type Unused = *const c_void;
type Context = *mut c_void;

pub type GetInfo = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_char,
    u64,
    *const Info,
    *mut *mut Info,
) -> c_int;
pub type DupInfo = unsafe extern "C" fn(*const Info) -> *mut Info;
pub type FreeInfo = unsafe extern "C" fn(*mut Info);
pub type OpenFabric = unsafe extern "C" fn(*mut FabricAttr, *mut *mut Fabric, Context) -> c_int;
pub type StrError = unsafe extern "C" fn(c_int) -> *const c_char;

#[repr(C)]
pub struct Info {
    pub next: *mut Info,
    pub caps: u64,
    pub mode: u64,
    pub addr_format: u32,
    pub src_addrlen: usize,
    dest_addrlen: usize,
    pub src_addr: *mut u8,
    dest_addr: *mut u8,
    handle: *mut Fid,
    pub tx_attr: *mut QueueAttr,
    pub rx_attr: *mut QueueAttr,
    pub ep_attr: *mut EndpointAttr,
    pub domain_attr: *mut DomainAttr,
    pub fabric_attr: *mut FabricAttr,
}

/// The common start of `fi_tx_attr` and `fi_rx_attr`.
#[repr(C)]
pub struct QueueAttr {
    caps: u64,
    mode: u64,
    op_flags: u64,
    pub msg_order: u64,
}

#[repr(C)]
pub struct EndpointAttr {
    pub kind: c_int,
    protocol: u32,
    protocol_version: u32,
    pub max_msg_size: usize,
}

#[repr(C)]
pub struct DomainAttr {
    domain: *mut Domain,
    pub name: *mut c_char,
    pub threading: c_int,
    control_progress: c_int,
    data_progress: c_int,
    pub resource_mgmt: c_int,
    pub av_type: c_int,
    pub mr_mode: c_int,
    pub mr_key_size: usize,
}

#[repr(C)]
pub struct FabricAttr {
    fabric: *mut Fabric,
    name: *mut c_char,
    pub prov_name: *mut c_char,
}

/// The start of every object.
#[repr(C)]
pub struct Fid {
    class: usize,
    context: Context,
    pub ops: *const FidOps,
}

#[repr(C)]
pub struct FidOps {
    size: usize,
    pub close: unsafe extern "C" fn(*mut Fid) -> c_int,
    pub bind: unsafe extern "C" fn(*mut Fid, *mut Fid, u64) -> c_int,
    pub control: unsafe extern "C" fn(*mut Fid, c_int, *mut c_void) -> c_int,
}

#[repr(C)]
pub struct Fabric {
    fid: Fid,
    pub ops: *const FabricOps,
}

#[repr(C)]
pub struct FabricOps {
    size: usize,
    pub domain: unsafe extern "C" fn(*mut Fabric, *mut Info, *mut *mut Domain, Context) -> c_int,
    unused: [Unused; 3],
    pub trywait: unsafe extern "C" fn(*mut Fabric, *mut *mut Fid, c_int) -> c_int,
}

#[repr(C)]
pub struct Domain {
    fid: Fid,
    pub ops: *const DomainOps,
    pub mr: *const RegionOps,
}

#[repr(C)]
pub struct DomainOps {
    size: usize,
    pub av_open: unsafe extern "C" fn(*mut Domain, *mut AvAttr, *mut *mut Av, Context) -> c_int,
    pub cq_open: unsafe extern "C" fn(*mut Domain, *mut CqAttr, *mut *mut Cq, Context) -> c_int,
    pub endpoint: unsafe extern "C" fn(*mut Domain, *mut Info, *mut *mut Ep, Context) -> c_int,
}

#[repr(C)]
pub struct RegionOps {
    size: usize,
    /// Takes the memory, then access, offset, requested key and flags.
    pub reg: unsafe extern "C" fn(
        *mut Fid,
        *const u8,
        usize,
        u64,
        u64,
        u64,
        u64,
        *mut *mut Region,
        Context,
    ) -> c_int,
}

#[repr(C)]
pub struct Region {
    fid: Fid,
    pub descriptor: *mut c_void,
    pub key: u64,
}

#[derive(Default)]
#[repr(C)]
pub struct AvAttr {
    pub kind: c_int,
    pub rx_ctx_bits: c_int,
    pub count: usize,
    pub ep_per_node: usize,
    pub name: usize,
    pub map_addr: usize,
    pub flags: u64,
}

#[repr(C)]
pub struct Av {
    fid: Fid,
    pub ops: *const AvOps,
}

#[repr(C)]
pub struct AvOps {
    size: usize,
    pub insert: unsafe extern "C" fn(*mut Av, *const u8, usize, *mut u64, u64, Context) -> c_int,
}

#[derive(Default)]
#[repr(C)]
pub struct CqAttr {
    pub size: usize,
    pub flags: u64,
    pub format: c_int,
    pub wait_obj: c_int,
    pub signaling_vector: c_int,
    pub wait_cond: c_int,
    pub wait_set: usize,
}

#[repr(C)]
pub struct Cq {
    fid: Fid,
    pub ops: *const CqOps,
}

#[repr(C)]
pub struct CqOps {
    size: usize,
    pub read: unsafe extern "C" fn(*mut Cq, *mut CqEntry, usize) -> isize,
    readfrom: Unused,
    pub readerr: unsafe extern "C" fn(*mut Cq, *mut CqError, u64) -> isize,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CqEntry {
    pub context: *mut c_void,
    flags: u64,
    pub len: usize,
}

#[derive(Default)]
#[repr(C)]
pub struct CqError {
    pub entry: CqEntry,
    buf: usize,
    data: u64,
    tag: u64,
    olen: usize,
    pub err: c_int,
    prov_errno: c_int,
    err_data: usize,
    err_data_size: usize,
    src_addr: u64,
}

#[repr(C)]
pub struct Ep {
    fid: Fid,
    ops: Unused,
    pub cm: *const CmOps,
    pub msg: *const MsgOps,
    pub rma: *const RmaOps,
}

#[repr(C)]
pub struct CmOps {
    size: usize,
    setname: Unused,
    pub getname: unsafe extern "C" fn(*mut Fid, *mut u8, *mut usize) -> c_int,
}

#[repr(C)]
pub struct MsgOps {
    size: usize,
    pub recv: unsafe extern "C" fn(*mut Ep, *mut u8, usize, *mut c_void, u64, Context) -> isize,
    unused: [Unused; 4],
    pub sendmsg: unsafe extern "C" fn(*mut Ep, *const Msg, u64) -> isize,
}

#[repr(C)]
pub struct Msg {
    pub iov: *const libc::iovec,
    pub descriptors: *mut *mut c_void,
    pub iov_count: usize,
    pub address: u64,
    pub context: Context,
    pub data: u64,
}

pub type PostRma = unsafe extern "C" fn(*mut Ep, *const RmaMsg, u64) -> isize;

#[repr(C)]
pub struct RmaOps {
    size: usize,
    unused_reads: [Unused; 2],
    pub readmsg: PostRma,
    unused_writes: [Unused; 2],
    pub writemsg: PostRma,
}

#[repr(C)]
pub struct RmaMsg {
    pub iov: *const libc::iovec,
    pub descriptors: *mut *mut c_void,
    pub iov_count: usize,
    pub address: u64,
    pub rma_iov: *const RmaIov,
    pub rma_iov_count: usize,
    pub context: Context,
    pub data: u64,
}

#[repr(C)]
pub struct RmaIov {
    pub address: u64,
    pub len: usize,
    pub key: u64,
}
