//! The three messages that open a link. No I/O.
//!
//! The listener greets with its name, so that a caller who reached the wrong process says nothing.
//! The caller proves that it knows the listener's secret, which never crosses the link, and the
//! listener proves the same with its verdict.

use std::fmt;

use bytemuck::{Pod, Zeroable, bytes_of};
use siphasher::sip128::SipHasher24;

use crate::ProcessName;

pub type Secret = [u8; 16];
pub type Challenge = [u8; 16];
type Proof = [u8; 16];
type WireName = [u8; 12];

const MAGIC: [u8; 8] = *b"MusterT1";

fn wire_name(name: ProcessName) -> WireName {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&name.job.to_le_bytes());
    bytes[8..].copy_from_slice(&name.rank.to_le_bytes());
    bytes
}

fn prove(secret: &Secret, parts: &[&[u8]]) -> Proof {
    SipHasher24::new_with_key(secret).hash(&parts.concat()).as_bytes()
}

/// A host's name, cut to what Linux allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct HostName([u8; 64]);

impl HostName {
    pub fn new(name: &[u8]) -> Self {
        Self(std::array::from_fn(|at| name.get(at).copied().unwrap_or(0)))
    }

    pub fn trimmed(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(self.trimmed()).fmt(formatter)
    }
}

/// The listener's first words.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Greeting {
    magic: [u8; 8],
    listener: WireName,
    challenge: Challenge,
}

impl Greeting {
    pub fn new(listener: ProcessName, challenge: Challenge) -> Self {
        Self { magic: MAGIC, listener: wire_name(listener), challenge }
    }

    pub fn is_from(&self, name: ProcessName) -> bool {
        self.magic == MAGIC && self.listener == wire_name(name)
    }

    /// The answer of a caller who knows the listener's `secret`.
    pub fn answer(&self, secret: &Secret, caller: Caller, challenge: Challenge) -> Hello {
        let claim = Claim {
            job: caller.name.job.to_le_bytes(),
            rank: caller.name.rank.to_le_bytes(),
            host: caller.host,
            challenge,
        };
        Hello { claim, proof: self.proof_of(&claim, secret) }
    }

    /// Who sent `hello`, if it answers this greeting.
    pub fn verify(&self, secret: &Secret, hello: &Hello) -> Option<Caller> {
        let Claim { job, rank, host, .. } = hello.claim;
        let name = ProcessName { job: u64::from_le_bytes(job), rank: u32::from_le_bytes(rank) };
        (hello.proof == self.proof_of(&hello.claim, secret)).then_some(Caller { name, host })
    }

    fn proof_of(&self, claim: &Claim, secret: &Secret) -> Proof {
        prove(secret, &[bytes_of(self), bytes_of(claim)])
    }
}

/// A process, as it introduces itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    pub name: ProcessName,
    pub host: HostName,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Claim {
    job: [u8; 8],
    rank: [u8; 4],
    host: HostName,
    challenge: Challenge,
}

/// The caller's answer to a [`Greeting`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Hello {
    claim: Claim,
    proof: Proof,
}

/// What a listener makes of a genuine [`Hello`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// This connection is the link.
    Welcome,
    /// Both ends called at once, and the listener's call is the link.
    Crossed,
}

/// A [`Verdict`] that only the listener can have given.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct SealedVerdict(Proof);

impl Hello {
    pub fn seal(&self, secret: &Secret, verdict: Verdict) -> SealedVerdict {
        SealedVerdict(prove(secret, &[&[verdict as u8], bytes_of(self)]))
    }

    pub fn unseal(&self, secret: &Secret, sealed: SealedVerdict) -> Option<Verdict> {
        [Verdict::Welcome, Verdict::Crossed].into_iter().find(|&it| self.seal(secret, it) == sealed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hello_holds_only_for_its_secret_and_its_greeting() {
        let listener = ProcessName { job: 5, rank: 0 };
        let caller = Caller { name: ProcessName { job: 6, rank: 3 }, host: HostName::new(b"elm") };
        let greeting = Greeting::new(listener, [1; 16]);
        assert!(greeting.is_from(listener) && !greeting.is_from(caller.name));

        let hello = greeting.answer(&[9; 16], caller, [2; 16]);
        assert_eq!(greeting.verify(&[9; 16], &hello), Some(caller));
        assert_eq!(greeting.verify(&[8; 16], &hello), None);
        assert_eq!(Greeting::new(listener, [3; 16]).verify(&[9; 16], &hello), None);

        let sealed = hello.seal(&[9; 16], Verdict::Crossed);
        assert_eq!(hello.unseal(&[9; 16], sealed), Some(Verdict::Crossed));
        assert_eq!(hello.unseal(&[8; 16], sealed), None);
    }
}
