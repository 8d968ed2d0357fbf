//! The sequence of primitives in a type map, without their displacements.

use smallvec::{SmallVec, smallvec};

use crate::construct::Form;
use crate::datatype::Node;
use crate::{Datatype, Primitive};

impl Node {
    /// The `index`th item, and how many times it occurs in a row; never, if it has no data.
    fn group(&self, index: usize) -> Option<(&Node, u64)> {
        let item = &*self.items.get(index)?.0;
        let copies = match &self.form {
            _ if item.size == 0 => 0,
            Form::Struct(blocks) => blocks[index].length,
            _ => self.size / item.size,
        };
        Some((item, copies))
    }

    /// Converts the length of a prefix of the stream between its two measures, bytes and elements.
    fn measure(
        &self,
        mut rest: u64,
        from: fn(Prefix) -> u64,
        to: fn(Prefix) -> u64,
    ) -> Option<u64> {
        let whole = |node: &Node| Prefix { bytes: node.size, elements: node.elements };
        let (mut node, mut total) = (self, 0_u64);
        while rest > 0 {
            let copies = rest.checked_div(from(whole(node)))?;
            total = total.checked_add(copies.checked_mul(to(whole(node)))?)?;
            rest %= from(whole(node));
            if rest == 0 {
                break;
            }
            if let Form::Primitive(primitive, model) = node.form {
                let value = Prefix { bytes: primitive.pair()?.0.size(model), elements: 1 };
                return total.checked_add(to(value)).filter(|_| rest == from(value));
            }
            let outer = node;
            for (item, copies) in (0..).map_while(|index| outer.group(index)) {
                node = item;
                let Some(after) = rest.checked_sub(copies * from(whole(item))) else { break };
                (rest, total) = (after, total.checked_add(copies * to(whole(item)))?);
            }
        }
        Some(total)
    }
}

#[derive(Clone, Copy)]
struct Prefix {
    bytes: u64,
    elements: u64,
}

impl Datatype {
    /// The number of basic elements in the first `bytes` of a packed stream of this type, unless
    /// that cuts one in two. A pair counts as two elements and a complex number as one.
    pub fn elements_in(&self, bytes: u64) -> Option<u64> {
        self.0.measure(bytes, |prefix| prefix.bytes, |prefix| prefix.elements)
    }

    /// The reverse of [`Datatype::elements_in`], unless the type is empty or the result overflows.
    pub fn bytes_in(&self, elements: u64) -> Option<u64> {
        self.0.measure(elements, |prefix| prefix.elements, |prefix| prefix.bytes)
    }

    /// The primitives of `count` elements in order, each with the number of times it repeats.
    pub fn signature(&self, count: u64) -> Signature<'_> {
        Signature { stack: smallvec![Frame { node: &self.0, copies: count, next_group: 0 }] }
    }
}

struct Frame<'a> {
    node: &'a Node,
    copies: u64,
    next_group: usize,
}

/// See [`Datatype::signature`].
pub struct Signature<'a> {
    stack: SmallVec<[Frame<'a>; 6]>,
}

impl Iterator for Signature<'_> {
    type Item = (Primitive, u64);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let frame = self.stack.last_mut()?;
            let Frame { node, copies, next_group } = *frame;
            if copies == 0 || node.size == 0 {
                self.stack.pop();
            } else if let Some(primitive) = node.uniform {
                self.stack.pop();
                let each = node.elements / if primitive.pair().is_some() { 2 } else { 1 };
                return Some((primitive, copies.saturating_mul(each)));
            } else if let Some((node, copies)) = node.group(next_group) {
                frame.next_group += 1;
                self.stack.push(Frame { node, copies, next_group: 0 });
            } else {
                (frame.copies, frame.next_group) = (copies - 1, 0);
            }
        }
    }
}
