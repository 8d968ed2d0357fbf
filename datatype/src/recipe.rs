//! Replays a datatype's constructors: in another process, or for another data model.
//!
//! The encoding lists each distinct type once, items before their users, as little-endian 64-bit
//! words. Nothing in it nests, so decoding takes time and memory in proportion to its length.

use alloc::{collections::BTreeMap, sync::Arc, vec, vec::Vec};

use crate::construct::{Form, Unit};
use crate::{Block, DataModel, Datatype, Error, Primitive, Result};

const PRIMITIVE: u64 = 0;
const LOWER_MARKER: u64 = 1;
const UPPER_MARKER: u64 = 2;
const VECTOR: u64 = 3;
const INDEXED: u64 = 4;
const STRUCT: u64 = 5;
const RESIZED: u64 = 6;
const SLICE: u64 = 7;

impl Datatype {
    /// A description that [`Datatype::decode`] turns back into this type, on any machine.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut put =
            |words: &[u64]| bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        for (datatype, items) in self.steps() {
            let form = &datatype.0.form;
            match *form {
                Form::Primitive(primitive, model) => {
                    put(&[PRIMITIVE, primitive as u64, model as u64])
                }
                Form::LowerMarker => put(&[LOWER_MARKER]),
                Form::UpperMarker => put(&[UPPER_MARKER]),
                Form::Vector { count, length, stride, unit } => {
                    put(&[VECTOR, count, length, stride as u64, unit as u64]);
                }
                Form::Indexed(ref blocks, unit) => {
                    put(&[INDEXED, unit as u64, blocks.len() as u64])
                }
                Form::Struct(ref blocks) => put(&[STRUCT, blocks.len() as u64]),
                Form::Resized { lower_bound, extent } => {
                    put(&[RESIZED, lower_bound as u64, extent as u64])
                }
                Form::Slice { size, start, length, period } => {
                    put(&[SLICE, size, start, length, period])
                }
            }
            if let Form::Indexed(blocks, _) | Form::Struct(blocks) = form {
                blocks.iter().for_each(|block| put(&[block.length, block.displacement as u64]));
            }
            items.into_iter().for_each(|item| put(&[item as u64]));
        }
        bytes
    }

    /// Rebuilds the type that [`Datatype::encode`] described, checking it as its constructors do.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let mut types = Vec::new();
        while !reader.0.is_empty() {
            let (form, arity) = reader.form()?;
            let items = (0..arity).map(|_| reader.choice(&types)).collect::<Result<_>>()?;
            types.push(Self::build(form, items)?);
        }
        types.pop().ok_or(Error::Malformed("it is empty"))
    }

    /// What the same constructors give in another model, as a file view needs: displacements that
    /// count extents scale, and those that count bytes stay.
    pub fn in_model(&self, model: DataModel) -> Result<Self> {
        self.with_primitives(|primitive, _| Ok(Self::primitive(primitive, model)))
    }

    /// Like [`Datatype::in_model`], with `replace` giving the layout of each primitive, which it
    /// sees together with the handle that the constructor was given.
    pub fn with_primitives<E: From<Error>>(
        &self,
        mut replace: impl FnMut(Primitive, &Self) -> core::result::Result<Self, E>,
    ) -> core::result::Result<Self, E> {
        let mut types = Vec::<Self>::new();
        for (datatype, items) in self.steps() {
            let form = &datatype.0.form;
            types.push(match *form {
                Form::Primitive(primitive, _) => replace(primitive, datatype)?,
                _ => Self::build(
                    form.clone(),
                    items.iter().map(|&item| types[item].clone()).collect(),
                )?,
            });
        }
        Ok(types.pop().expect("the last step is this type"))
    }

    /// The distinct types that lead to this one, each with the indices of its items.
    fn steps(&self) -> Vec<(&Self, Vec<usize>)> {
        let mut steps = Vec::new();
        let mut known = BTreeMap::new();
        let mut stack = vec![(self, Vec::new())];
        while let Some((datatype, mut items)) = stack.pop() {
            let Some(item) = datatype.0.items.get(items.len()) else {
                known.insert(Arc::as_ptr(&datatype.0), steps.len());
                steps.push((datatype, items));
                continue;
            };
            let index = known.get(&Arc::as_ptr(&item.0));
            items.extend(index);
            stack.push((datatype, items));
            if index.is_none() {
                stack.push((item, Vec::new()));
            }
        }
        steps
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    const TRUNCATED: Error = Error::Malformed("it ends early");

    fn word(&mut self) -> Result<u64> {
        let (word, rest) = self.0.split_first_chunk().ok_or(Self::TRUNCATED)?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*word))
    }

    fn signed(&mut self) -> Result<i64> {
        self.word().map(u64::cast_signed)
    }

    fn choice<T: Clone>(&mut self, choices: &[T]) -> Result<T> {
        let choice = usize::try_from(self.word()?).ok().and_then(|index| choices.get(index));
        choice.cloned().ok_or(Error::Malformed("an index is out of range"))
    }

    fn unit(&mut self) -> Result<Unit> {
        self.choice(&[Unit::Bytes, Unit::Extents])
    }

    fn blocks(&mut self) -> Result<Vec<Block>> {
        let count = self.word()?;
        if count > self.0.len() as u64 / 16 {
            return Err(Self::TRUNCATED);
        }
        (0..count)
            .map(|_| Ok(Block { length: self.word()?, displacement: self.signed()? }))
            .collect()
    }

    /// A form, and the number of items that follow it.
    fn form(&mut self) -> Result<(Form, usize)> {
        let form = match self.word()? {
            PRIMITIVE => {
                Form::Primitive(self.choice(Primitive::ALL)?, self.choice(&DataModel::ALL)?)
            }
            LOWER_MARKER => Form::LowerMarker,
            UPPER_MARKER => Form::UpperMarker,
            VECTOR => {
                let (count, length) = (self.word()?, self.word()?);
                Form::Vector { count, length, stride: self.signed()?, unit: self.unit()? }
            }
            INDEXED => {
                let unit = self.unit()?;
                Form::Indexed(self.blocks()?, unit)
            }
            STRUCT => Form::Struct(self.blocks()?),
            RESIZED => Form::Resized { lower_bound: self.signed()?, extent: self.signed()? },
            SLICE => {
                let (size, start) = (self.word()?, self.word()?);
                Form::Slice { size, start, length: self.word()?, period: self.word()? }
            }
            _ => return Err(Error::Malformed("a constructor is unknown")),
        };
        let arity = match &form {
            Form::Primitive(..) | Form::LowerMarker | Form::UpperMarker => 0,
            Form::Struct(blocks) => blocks.len(),
            _ => 1,
        };
        Ok((form, arity))
    }
}
