//! What a parameter can mean.

use anyhow::{Result, bail};

/// A C integer type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Width {
    Int,
    Aint,
    Count,
    Offset,
}

use Width::{Aint, Count, Int, Offset};

/// A kind of integer. The family of constants with the same name, if any, is translated.
#[derive(Debug, PartialEq)]
pub struct Integer {
    pub name: &'static str,
    /// In the plain function, and in its large-count twin.
    pub widths: [Width; 2],
    /// The `ErrorClass` of a bad value.
    pub class: &'static str,
}

impl Integer {
    const fn new(name: &'static str, widths: [Width; 2], class: &'static str) -> Self {
        Self { name, widths, class }
    }

    const fn plain(name: &'static str) -> Self {
        Self::new(name, [Int, Int], "Arg")
    }

    /// The name of the family that may hold its special values.
    pub fn family(&self) -> &'static str {
        if self.name == "root" { "rank" } else { self.name }
    }
}

pub const INTEGERS: &[Integer] = &[
    Integer::plain("int"),
    Integer::plain("logical"),
    // A position in an array of requests, which Fortran counts from one.
    Integer::plain("index"),
    // The room for a string. If the call also sets it, C counts the terminator.
    Integer::plain("text_length"),
    // Fortran has no such argument, nor a `main_argv`.
    Integer::plain("argc"),
    Integer::plain("range"),
    Integer::plain("weight"),
    Integer::plain("errcode"),
    Integer::new("count", [Int, Count], "Count"),
    Integer::new("length", [Int, Int], "Count"),
    Integer::new("large_count", [Count, Count], "Count"),
    Integer::new("amount", [Int, Count], "Arg"),
    Integer::new("large", [Count, Count], "Arg"),
    Integer::new("displacement", [Int, Aint], "Arg"),
    Integer::new("aint", [Aint, Aint], "Arg"),
    Integer::new("bytes", [Aint, Count], "Arg"),
    Integer::new("offset", [Offset, Offset], "Arg"),
    Integer::new("view_displacement", [Offset, Offset], "Arg"),
    Integer::new("memory_size", [Aint, Aint], "Size"),
    Integer::new("target_disp", [Aint, Aint], "Disp"),
    Integer::new("disp_unit", [Int, Aint], "Disp"),
    Integer::new("dimension", [Int, Int], "Dims"),
    Integer::new("rank", [Int, Int], "Rank"),
    Integer::new("root", [Int, Int], "Root"),
    Integer::new("tag", [Int, Int], "Tag"),
    Integer::new("keyval", [Int, Int], "Keyval"),
    Integer::new("lock_type", [Int, Int], "Locktype"),
    Integer::new("assert", [Int, Int], "Assert"),
    Integer::new("amode", [Int, Int], "Amode"),
    Integer::plain("thread_level"),
    Integer::plain("order"),
    Integer::plain("distribution"),
    Integer::plain("darg"),
    Integer::plain("combiner"),
    Integer::plain("typeclass"),
    Integer::plain("comparison"),
    Integer::plain("topology"),
    Integer::plain("split_type"),
    Integer::plain("whence"),
    Integer::plain("verbosity"),
    Integer::plain("bind"),
    Integer::plain("scope"),
    Integer::plain("pvar_class"),
    Integer::plain("cb_safety"),
    Integer::plain("source_order"),
];

/// Each kind of handle, and the Rust type behind it.
pub const HANDLES: &[(&str, &str)] = &[
    ("comm", "Communicator"),
    ("datatype", "Type"),
    ("op", "Operation"),
    ("group", "ProcessGroup"),
    ("win", "Window"),
    ("file", "File"),
    ("session", "Session"),
    ("message", "Message"),
    ("info", "Info"),
    ("errhandler", "Errhandler"),
    ("request", "Request"),
];

/// How a parameter crosses the interface.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Integer(&'static Integer),
    /// With the Rust type of its object.
    Handle(&'static str),
    ToolHandle,
    /// The user's memory.
    Buffer,
    /// A word that is handed back to callbacks. With `<>`, Fortran's get the variable itself.
    State,
    /// A `void *` that is really a `void **`.
    Address,
    Attribute,
    /// With the `Limit` of its length, if it has one.
    Text(Option<&'static str>),
    /// A list of strings that ends with a null pointer.
    Argv,
    /// A list of strings whose length is another parameter.
    Commands,
    /// A list of lists of strings.
    Argvs,
    Status,
    Callback,
    /// A pointer with the given C type, which the behaviour sees as an address.
    Pointer(&'static str),
}

impl Shape {
    pub fn of(kind: &str) -> Result<Self> {
        if let Some(integer) = INTEGERS.iter().find(|integer| integer.name == kind) {
            return Ok(Self::Integer(integer));
        }
        if let Some((_, object)) = HANDLES.iter().find(|(name, _)| *name == kind) {
            return Ok(Self::Handle(object));
        }
        Ok(match kind {
            "enumeration" | "cvar_handle" | "pvar_handle" | "pvar_session"
            | "event_registration" | "event_instance" => Self::ToolHandle,
            // Of a location only the address matters. A region is used after the call, as it lies.
            "buffer" | "location" | "region" => Self::Buffer,
            "state" => Self::State,
            // Only C and mpi_f08 are told the address of a detached buffer.
            "address" | "detached" => Self::Address,
            "attribute" => Self::Attribute,
            "text" => Self::Text(None),
            "datarep" => Self::Text(Some("DatarepString")),
            "error_string" => Self::Text(Some("ErrorString")),
            "info_key" => Self::Text(Some("InfoKey")),
            "library_version" => Self::Text(Some("LibraryVersionString")),
            "object_name" => Self::Text(Some("ObjectName")),
            "port_name" => Self::Text(Some("PortName")),
            "processor_name" => Self::Text(Some("ProcessorName")),
            "argv" | "main_argv" => Self::Argv,
            "commands" => Self::Commands,
            "argvs" => Self::Argvs,
            "status" => Self::Status,
            "argc_pointer" => Self::Pointer("int *"),
            "argv_pointer" => Self::Pointer("char ***"),
            "c_status" => Self::Pointer("const MPI_Status *"),
            "f_status" => Self::Pointer("const MPI_Fint *"),
            "f08_status" => Self::Pointer("const MPI_F08_status *"),
            _ if kind.starts_with(char::is_uppercase) => Self::Callback,
            _ => bail!("`{kind}` is not a kind of parameter"),
        })
    }
}
