//! What every behaviour uses.

pub(crate) use muster_engine::{self as engine, ErrorClass};

pub(crate) use crate::{
    abi::{self, Abi, Family, Limit},
    arguments::{
        Address, Attribute, Callback, Form, GivenStatus, Handle, Handles, InOutHandle, Int, Ints,
        LocalComm, Out, OutAddress, OutAttribute, OutHandle, OutHandles, OutInts, OutStatus,
        OutStatuses, OutText, Text, TextLists, Texts,
    },
    error::{Error, Owner, Result},
    generated::{constants, handles},
    lifetime,
    objects::{
        Lent, Obj, Object,
        attribute::Attributes,
        comm::Communicator,
        datatype::Type,
        errhandler::{Errhandler, HandlerSlot},
        file::File,
        group::ProcessGroup,
        info::Info,
        message::Message,
        object,
        op::Operation,
        request::Request,
        send_buffer::SendBuffer,
        session::Session,
        window::Window,
    },
};
