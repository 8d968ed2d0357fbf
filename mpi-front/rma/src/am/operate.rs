//! The commands that need nothing but their batch and the window's memory.

use muster_datatype::Primitive;
use muster_engine::Buffer;
use muster_reduce::Op;

use super::wire::{self, Action, Command};
use crate::combine::{self, Update};
use crate::control::Control;
use crate::{Atomic, AtomicOp, Width};

/// Carries out `command` with the first of `operands`, and appends what it fetches to `reply`.
/// Without `memory` it has been refused, but still takes its operands and its share of the reply.
/// `None` if it is malformed.
#[inline(always)]
pub(super) fn operate(
    control: &Control,
    command: Command,
    memory: Option<&Buffer>,
    operands: &mut &[u8],
    reply: &mut Vec<u8>,
) -> Option<()> {
    let len = usize::try_from(command.len).ok()?;
    let mut operand = || operands.split_off(..len);
    match command.action()? {
        Action::Describe | Action::RendezvousPut | Action::RendezvousGet => return None,
        Action::Put => {
            let data = operand()?;
            if let Some(memory) = memory {
                memory.write(0, data);
            }
        }
        Action::Get => match memory {
            Some(memory) => wire::append(reply, memory, 0, command.len),
            None => _ = wire::extend(reply, len),
        },
        action @ (Action::Accumulate | Action::GetAccumulate) => {
            let op = *Op::ALL.get(usize::from(command.op))?;
            let primitive = *Primitive::ALL.get(usize::from(command.primitive))?;
            let update = Update::new(op, Some(primitive)).ok()?;
            let operand = if op == Op::NoOp { &[] } else { operand()? };
            let old = (action == Action::GetAccumulate).then(|| wire::extend(reply, len));
            // SAFETY: both outlive the update, which only reads the operand.
            let (operand, old) = unsafe {
                let operand = Buffer::bytes(operand.as_ptr().cast_mut(), operand.len());
                (operand, old.map(|old| Buffer::bytes(old.as_mut_ptr(), len)))
            };
            if let Some(memory) = memory {
                update.apply(control, memory, command.len, &operand, old.as_ref());
            }
        }
        action @ (Action::Atomic | Action::FetchingAtomic) => {
            let (op, width) = (*AtomicOp::ALL.get(usize::from(command.op))?, Width::of(len)?);
            let [value, expected] = wire::take(operands)?;
            let word = memory?.as_run().filter(|word| width.is_aligned(word.addr()))?;
            // SAFETY: the word is aligned, and the reply has room for one.
            unsafe {
                let old = Atomic { op, width, value, expected }.apply(word);
                if action == Action::FetchingAtomic {
                    width.write(wire::extend(reply, len).as_mut_ptr(), old);
                }
            }
        }
        Action::CompareAndSwap => {
            let (new, expected, old) = (operand()?, operand()?, wire::extend(reply, len));
            if let Some(memory) = memory {
                old.copy_from_slice(&combine::compare_and_swap(control, memory, new, expected));
            }
        }
    }
    Some(())
}
