//! Has the C compiler compare the constants and layouts with libfabric's installed headers.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use super::*;

const INCLUDES: &str = "#include <stddef.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
";

fn size_of_field<T, F>(_: fn(&T) -> &F) -> usize {
    size_of::<F>()
}

/// C expressions that must hold. `whole` structures are those that this side allocates.
macro_rules! layouts {
    ($($type:ident $name:literal $($whole:ident)? { $($field:ident $(= $c_field:ident)?),* })*) => {{
        let mut claims = Vec::new();
        $(
            $(
                let field = [$(stringify!($c_field),)? stringify!($field)][0];
                let (offset, size) =
                    (offset_of!($type, $field), size_of_field(|it: &$type| &it.$field));
                claims.push(format!("offsetof(struct {}, {field}) == {offset}", $name));
                claims.push(format!("sizeof ((struct {} *)0)->{field} == {size}", $name));
            )*
            $(
                let $whole = size_of::<$type>();
                claims.push(format!("sizeof(struct {}) <= {}", $name, $whole));
            )?
        )*
        claims
    }};
}

fn claims() -> Vec<String> {
    let mut claims = layouts! {
        Info "fi_info" { next, caps, mode, addr_format, src_addrlen, src_addr, tx_attr, rx_attr,
            ep_attr, domain_attr, fabric_attr }
        QueueAttr "fi_tx_attr" { msg_order }
        QueueAttr "fi_rx_attr" { msg_order }
        EndpointAttr "fi_ep_attr" { kind = type, max_msg_size }
        DomainAttr "fi_domain_attr" { name, threading, resource_mgmt, av_type, mr_mode, mr_key_size }
        FabricAttr "fi_fabric_attr" { prov_name }
        Fid "fid" whole { ops }
        FidOps "fi_ops" { close, bind, control }
        Fabric "fid_fabric" { ops }
        FabricOps "fi_ops_fabric" { domain, trywait }
        Domain "fid_domain" { ops, mr }
        DomainOps "fi_ops_domain" { av_open, cq_open, endpoint }
        RegionOps "fi_ops_mr" { reg }
        Region "fid_mr" { descriptor = mem_desc, key }
        AvAttr "fi_av_attr" whole { kind = type, count }
        Av "fid_av" { ops }
        AvOps "fi_ops_av" { insert }
        CqAttr "fi_cq_attr" whole { size, format, wait_obj }
        Cq "fid_cq" { ops }
        CqOps "fi_ops_cq" { read, readerr }
        CqEntry "fi_cq_msg_entry" whole { context = op_context, len }
        CqError "fi_cq_err_entry" whole { err, err_data_size }
        Ep "fid_ep" { cm, msg, rma }
        CmOps "fi_ops_cm" { getname }
        MsgOps "fi_ops_msg" { recv, sendmsg }
        Msg "fi_msg" whole { iov = msg_iov, descriptors = desc, iov_count, address = addr, context, data }
        RmaOps "fi_ops_rma" { readmsg, writemsg }
        RmaMsg "fi_msg_rma" whole { iov = msg_iov, descriptors = desc, iov_count, address = addr,
            rma_iov, rma_iov_count, context, data }
        RmaIov "fi_rma_iov" whole { address = addr, len, key }
    };
    claims.extend(CONSTANTS.iter().map(|(name, value)| format!("FI_{name} == {value}ULL")));
    claims
}

/// The compiler's complaints, if it has any.
fn compile(claims: &[String]) -> Option<String> {
    let mut compiler = Command::new("cc");
    compiler.args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut compiler = compiler.spawn().unwrap();
    let assertions = claims.iter().map(|claim| format!("_Static_assert({claim}, {claim:?});\n"));
    let source: String = [INCLUDES.to_owned()].into_iter().chain(assertions).collect();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = compiler.wait_with_output().unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn the_bindings_agree_with_the_installed_headers() {
    if compile(&[]).is_some() {
        return eprintln!("skipped: libfabric's headers are not installed");
    }
    assert!(compile(&["FI_MSG == 1".into()]).is_some());
    if let Some(complaints) = compile(&claims()) {
        panic!("{complaints}");
    }
}
