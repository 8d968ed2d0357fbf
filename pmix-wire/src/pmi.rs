//! PMI-1 and PMI-2: text messages over an inherited socket.
//!
//! Requests and replies have the same shape. PMI-2 starts with one `init` exchange in PMI-1.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::Write;

use crate::error::within_limit;
use crate::{Error, Result};

/// The longest message, in bytes.
pub const MAX_MESSAGE: usize = 64 << 10;
/// The most ranks that [`parse_mapping`] expands.
pub const MAX_RANKS: usize = 1 << 24;
/// The key whose value says which ranks share a node.
pub const MAPPING_KEY: &str = "PMI_process_mapping";

const LENGTH_DIGITS: usize = 6;

/// The framing of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// `cmd=get key=k`, ended by a newline.
    One,
    /// A length in six characters, then `cmd=kvs-get;key=k;`.
    Two,
}

/// A command and its named fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// The value of the leading `cmd` field.
    pub command: String,
    /// The other names and values, in order.
    pub fields: Vec<(String, String)>,
}

impl Message {
    /// A message with no fields yet.
    pub fn new(command: &str) -> Self {
        Self { command: command.into(), fields: Vec::new() }
    }

    /// Adds a field.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.fields.push((name.into(), value.to_string()));
        self
    }

    /// The value of the first field with this name.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|field| field.0 == name).map(|field| field.1.as_str())
    }

    /// Whether a reply reports success: its `rc` is zero or absent.
    pub fn succeeded(&self) -> bool {
        matches!(self.get("rc"), None | Some("0"))
    }

    /// The bytes to send. PMI-1 has no quoting, so there white space in a value becomes `_`.
    pub fn encode(&self, version: Version) -> Vec<u8> {
        let fields = self.fields.iter().map(|(name, value)| (name.as_str(), value));
        let mut text = String::new();
        for (name, value) in [("cmd", &self.command)].into_iter().chain(fields) {
            let _ = match version {
                Version::One => write!(text, "{name}={} ", value.replace([' ', '\n'], "_")),
                Version::Two => write!(text, "{name}={};", value.replace(';', ";;")),
            };
        }
        match version {
            Version::One => format!("{}\n", text.trim_end_matches(' ')),
            Version::Two => format!("{:<LENGTH_DIGITS$}{text}", text.len()),
        }
        .into_bytes()
    }

    /// The message at the start of `bytes` and its length, or `None` until all of it has arrived.
    pub fn decode(bytes: &[u8], version: Version) -> Result<Option<(Self, usize)>> {
        let Some((body, len)) = split_message(bytes, version)? else { return Ok(None) };
        let body = String::from_utf8_lossy(body);
        let mut fields = match version {
            Version::One => spaced_fields(&body)?,
            Version::Two => terminated_fields(&body)?,
        };
        if fields.first().is_none_or(|(name, _)| name != "cmd") {
            return Err(NO_COMMAND);
        }
        Ok(Some((Self { command: fields.remove(0).1, fields }, len)))
    }
}

const NO_COMMAND: Error = Error::Malformed("PMI message: it does not start with cmd=");

fn split_message(bytes: &[u8], version: Version) -> Result<Option<(&[u8], usize)>> {
    let checked = |len| within_limit("a PMI message's length", len, MAX_MESSAGE);
    if version == Version::One {
        let end = bytes.iter().take(MAX_MESSAGE + 1).position(|&byte| byte == b'\n');
        checked(end.unwrap_or(bytes.len()) as u64)?;
        return Ok(end.map(|end| (&bytes[..end], end + 1)));
    }
    let Some((digits, rest)) = bytes.split_at_checked(LENGTH_DIGITS) else { return Ok(None) };
    let len = str::from_utf8(digits).ok().and_then(|digits| digits.trim().parse().ok());
    let len = checked(len.ok_or(Error::Malformed("PMI-2 length"))?)?;
    Ok(rest.get(..len).map(|body| (body, LENGTH_DIGITS + len)))
}

/// A word without `=` continues the value before it, as in the text of an abort.
fn spaced_fields(line: &str) -> Result<Vec<(String, String)>> {
    let mut fields: Vec<(String, String)> = Vec::new();
    for word in line.split(' ').filter(|word| !word.is_empty()) {
        match word.split_once('=') {
            Some((name, value)) => fields.push((name.into(), value.into())),
            None => fields.last_mut().ok_or(NO_COMMAND)?.1.extend([" ", word]),
        }
    }
    Ok(fields)
}

fn terminated_fields(mut rest: &str) -> Result<Vec<(String, String)>> {
    const MALFORMED: Error = Error::Malformed("PMI-2 field");
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let (name, mut value);
        (name, rest) = rest.split_once('=').filter(|(it, _)| !it.contains(';')).ok_or(MALFORMED)?;
        value = String::new();
        loop {
            let (piece, after) = rest.split_once(';').ok_or(MALFORMED)?;
            value.push_str(piece);
            rest = after;
            let Some(after) = after.strip_prefix(';') else { break };
            value.push(';');
            rest = after;
        }
        fields.push((name.into(), value));
    }
    Ok(fields)
}

/// The node of each of `size` ranks, from a value such as `(vector,(0,2,4))`.
///
/// Each block is a first node, a number of nodes and the ranks on each. The blocks repeat until
/// every rank is placed.
pub fn parse_mapping(text: &str, size: u32) -> Result<Vec<u32>> {
    const MALFORMED: Error = Error::Malformed("process mapping");
    let size = within_limit("a job's size", size.into(), MAX_RANKS)?;
    let blocks = text.strip_prefix("(vector,(").and_then(|text| text.strip_suffix("))"));
    let mut nodes = Vec::with_capacity(size);
    for block in blocks.ok_or(MALFORMED)?.split("),(") {
        let mut numbers = block.split(',').map(|number| number.trim().parse::<u32>().ok());
        let [Some(Some(first)), Some(Some(count)), Some(Some(each @ 1..)), None] =
            core::array::from_fn(|_| numbers.next())
        else {
            return Err(MALFORMED);
        };
        let block = first..first.checked_add(count).ok_or(MALFORMED)?;
        let ranks = block.flat_map(|node| core::iter::repeat_n(node, each as usize));
        nodes.extend(ranks.take(size - nodes.len()));
    }
    if nodes.is_empty() {
        return Err(MALFORMED);
    }
    while nodes.len() < size {
        nodes.extend_from_within(..nodes.len().min(size - nodes.len()));
    }
    Ok(nodes)
}

/// The value of [`MAPPING_KEY`] for ranks on these nodes.
pub fn format_mapping(node_of: &[u32]) -> String {
    let mut blocks: Vec<(u32, u32, usize)> = Vec::new();
    for run in node_of.chunk_by(|a, b| a == b) {
        match blocks.last_mut() {
            Some((first, count, each))
                if first.checked_add(*count) == Some(run[0]) && *each == run.len() =>
            {
                *count += 1;
            }
            _ => blocks.push((run[0], 1, run.len())),
        }
    }
    let mut text = String::from("(vector");
    for (first, count, each) in blocks {
        let _ = write!(text, ",({first},{count},{each})");
    }
    text + ")"
}
