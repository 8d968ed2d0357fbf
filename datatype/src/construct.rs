//! The constructors. Each costs time and memory in proportion to its arguments.

use alloc::{sync::Arc, vec, vec::Vec};

use crate::bounds::{Bounds, narrow};
use crate::datatype::Node;
use crate::plan::{List, Plan, step};
use crate::{DataModel, Datatype, Error, Primitive, Result};

/// Consecutive items of an indexed type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// The number of items.
    pub length: u64,
    /// Where the first one lies.
    pub displacement: i64,
}

/// A member of a struct type.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    /// The number of items.
    pub length: u64,
    /// Where the first one lies, in bytes.
    pub displacement: i64,
    /// Their type.
    pub datatype: &'a Datatype,
}

/// What strides and displacements count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Bytes,
    Extents,
}

/// A constructor's arguments, other than types.
#[derive(Clone)]
pub(crate) enum Form {
    Primitive(Primitive, DataModel),
    LowerMarker,
    UpperMarker,
    Vector {
        count: u64,
        length: u64,
        stride: i64,
        unit: Unit,
    },
    Indexed(Vec<Block>, Unit),
    /// One block for each item.
    Struct(Vec<Block>),
    Resized {
        lower_bound: i64,
        extent: i64,
    },
    /// One dimension of an array of `size`: up to `length` items every `period`, from `start` on.
    Slice {
        size: u64,
        start: u64,
        length: u64,
        period: u64,
    },
}

impl From<Primitive> for Datatype {
    fn from(primitive: Primitive) -> Self {
        Self::primitive(primitive, DataModel::NATIVE)
    }
}

impl Datatype {
    /// One primitive, laid out as in `model`. `Datatype::from(primitive)` takes the native model.
    pub fn primitive(primitive: Primitive, model: DataModel) -> Self {
        Self::leaf(Form::Primitive(primitive, model))
    }

    /// The `MPI_LB` of MPI-1: no data, but sets the lower bound of a struct that holds it.
    pub fn lower_marker() -> Self {
        Self::leaf(Form::LowerMarker)
    }

    /// The `MPI_UB` of MPI-1: no data, but sets the upper bound of a struct that holds it.
    pub fn upper_marker() -> Self {
        Self::leaf(Form::UpperMarker)
    }

    /// `count` of these, one after another.
    pub fn contiguous(&self, count: u64) -> Result<Self> {
        self.vector(1, count, 0)
    }

    /// `count` blocks of `length`, whose starts lie `stride` extents apart.
    pub fn vector(&self, count: u64, length: u64, stride: i64) -> Result<Self> {
        self.derive(Form::Vector { count, length, stride, unit: Unit::Extents })
    }

    /// `count` blocks of `length`, whose starts lie `stride` bytes apart.
    pub fn hvector(&self, count: u64, length: u64, stride: i64) -> Result<Self> {
        self.derive(Form::Vector { count, length, stride, unit: Unit::Bytes })
    }

    /// Blocks whose displacements count extents.
    pub fn indexed(&self, blocks: impl IntoIterator<Item = Block>) -> Result<Self> {
        self.derive(Form::Indexed(collect(blocks)?, Unit::Extents))
    }

    /// Blocks whose displacements count bytes.
    pub fn hindexed(&self, blocks: impl IntoIterator<Item = Block>) -> Result<Self> {
        self.derive(Form::Indexed(collect(blocks)?, Unit::Bytes))
    }

    /// Blocks of different types, padded as a C struct unless one of them was resized.
    pub fn structure<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> Result<Self> {
        let (mut blocks, mut items) = (Vec::new(), Vec::new());
        for Field { length, displacement, datatype } in fields {
            push(&mut blocks, Block { length, displacement })?;
            push(&mut items, datatype.clone())?;
        }
        Self::build(Form::Struct(blocks), items)
    }

    /// The same data with other bounds.
    pub fn resized(&self, lower_bound: i64, extent: i64) -> Result<Self> {
        self.derive(Form::Resized { lower_bound, extent })
    }

    fn leaf(form: Form) -> Self {
        Self::build(form, Vec::new()).expect("a few bytes cannot overflow")
    }

    pub(crate) fn derive(&self, form: Form) -> Result<Self> {
        Self::build(form, vec![self.clone()])
    }

    /// `items` must have as many types as `form` takes.
    pub(crate) fn build(form: Form, items: Vec<Self>) -> Result<Self> {
        let mut map = Builder::default();
        match form {
            Form::Primitive(primitive, model) => map.add_primitive(primitive, model),
            Form::LowerMarker => map.bounds.lower_marker = Some(0),
            Form::UpperMarker => map.bounds.upper_marker = Some(0),
            Form::Vector { count, length, stride, unit } => {
                let stride = if count > 1 { items[0].bytes(stride, unit)? } else { 0 };
                map.add(&items[0], 0, length, count, stride)?;
            }
            Form::Indexed(ref blocks, unit) => map.add_blocks(&items[0], blocks, unit)?,
            Form::Struct(ref blocks) => {
                for (block, item) in blocks.iter().zip(&items) {
                    map.add(item, block.displacement, block.length, 1, 0)?;
                }
            }
            Form::Resized { lower_bound, extent } => {
                map.add(&items[0], 0, 1, 1, 0)?;
                map.bounds = map.bounds.resize(lower_bound, extent)?;
            }
            Form::Slice { size, start, length, period } => {
                map.add_slice(&items[0], size, start, length, period)?;
            }
        }
        map.finish(form, items)
    }

    fn bytes(&self, amount: impl Into<i128>, unit: Unit) -> Result<i64> {
        narrow(amount.into() * if unit == Unit::Extents { self.extent().into() } else { 1 })
    }
}

fn push<T>(list: &mut Vec<T>, item: T) -> Result<()> {
    list.try_reserve(1).map(|()| list.push(item)).map_err(|_| Error::NoMemory)
}

fn collect(blocks: impl IntoIterator<Item = Block>) -> Result<Vec<Block>> {
    let (mut blocks, mut list) = (blocks.into_iter(), Vec::new());
    let (least, most) = blocks.size_hint();
    list.try_reserve_exact(least).map_err(|_| Error::NoMemory)?;
    if most == Some(least) {
        list.extend(blocks);
        return Ok(list);
    }
    blocks.try_for_each(|block| push(&mut list, block)).map(|()| list)
}

/// Fails unless the origin of every item of `blocks` fits in 64 bits.
fn check_reach(blocks: &[Block], scale: i64, extent: i64) -> Result<()> {
    let magnitude = |number: i64| (number ^ number >> 63) as u64;
    let bits = blocks.iter().fold(0, |bits, it| bits | it.length | magnitude(it.displacement));
    if bits | magnitude(scale) | magnitude(extent) < 1 << 30 {
        return Ok(());
    }
    blocks.iter().filter(|block| block.length > 0).try_for_each(|block| {
        let start = block.displacement.checked_mul(scale).ok_or(Error::Overflow)?;
        narrow(i128::from(start) + i128::from(block.length - 1) * i128::from(extent)).map(drop)
    })
}

/// What the blocks of an indexed type come to.
struct Survey {
    /// The origins of the lowest and the highest item.
    lowest: i64,
    highest: i64,
    /// Whether each block lies above the one before, and clear of it.
    is_spaced: bool,
    copies: u64,
    longest: u64,
}

impl Survey {
    /// `None` if all are empty. They have passed [`check_reach`].
    #[inline(never)]
    fn of(blocks: &[Block], scale: i64, item: &Node) -> Option<Self> {
        let (extent, gap) = (item.extent, item.true_extent as u64);
        let ends = |block: &Block| {
            let start = block.displacement.wrapping_mul(scale);
            let last = step(start, block.length - 1, extent);
            if extent < 0 { (last, start) } else { (start, last) }
        };
        let mut blocks = blocks.iter().filter(|block| block.length > 0);
        let ((lowest, highest), length) = blocks.next().map(|it| (ends(it), it.length))?;
        let mut all = Self { lowest, highest, is_spaced: true, copies: length, longest: length };
        blocks.for_each(|block| {
            let (low, high) = ends(block);
            if low >= all.highest && low.wrapping_sub(all.highest) as u64 >= gap {
                all.highest = high;
            } else {
                (all.lowest, all.highest) = (all.lowest.min(low), all.highest.max(high));
                all.is_spaced = false;
            }
            all.copies = all.copies.saturating_add(block.length);
            all.longest = all.longest.max(block.length);
        });
        Some(all)
    }
}

/// A type map under construction.
struct Builder {
    size: u64,
    elements: u64,
    external_size: u64,
    uniform: Option<Primitive>,
    bounds: Bounds,
    list: List,
}

impl Default for Builder {
    fn default() -> Self {
        let (bounds, list) = (Bounds::EMPTY, List::default());
        Self { size: 0, elements: 0, external_size: 0, uniform: None, bounds, list }
    }
}

impl Builder {
    fn add_primitive(&mut self, primitive: Primitive, model: DataModel) {
        self.size = primitive.size(model);
        self.external_size = primitive.size(DataModel::External32);
        self.uniform = Some(primitive);
        self.bounds.alignment = primitive.alignment(model);
        let (value, location) = primitive.pair().unzip();
        let mut end = 0_u64;
        for member in [value.unwrap_or(primitive)].into_iter().chain(location) {
            let offset = end.next_multiple_of(member.alignment(model));
            self.list.push(Plan::bytes(offset as i64, member.size(model)));
            self.elements += 1;
            end = offset + member.size(model);
        }
        self.bounds.data = Some((0, end as i64));
    }

    /// Appends `count` blocks of `length` items, the first at `offset` and the others `stride` apart.
    fn add(
        &mut self,
        item: &Datatype,
        offset: i64,
        length: u64,
        count: u64,
        stride: i64,
    ) -> Result<()> {
        if length == 0 || count == 0 {
            return Ok(());
        }
        let node = &*item.0;
        let bounds = node.bounds.repeat(0, length, node.extent)?.repeat(offset, count, stride)?;
        self.bounds = self.bounds.then(bounds);
        if node.size == 0 {
            return Ok(());
        }
        self.count(item, length.saturating_mul(count))?;
        self.list.reserve(0)?;
        self.list.push(node.plan.repeat(0, length, node.extent).repeat(offset, count, stride));
        Ok(())
    }

    /// As [`add`](Self::add) for each block, to an empty map. Only the outermost blocks affect the
    /// bounds, so the others cost a few instructions.
    fn add_blocks(&mut self, item: &Datatype, blocks: &[Block], unit: Unit) -> Result<()> {
        let (node, scale) = (&*item.0, item.bytes(1, unit)?);
        check_reach(blocks, scale, node.extent)?;
        let (all, blocks) = (blocks, || blocks.iter().filter(|block| block.length > 0));
        let Some(Survey { lowest, highest, is_spaced, copies, longest }) =
            Survey::of(all, scale, node)
        else {
            return Ok(());
        };
        self.bounds = node.bounds.repeat(lowest, 1, 0)?.then(node.bounds.repeat(highest, 1, 0)?);
        self.bounds.ascending = node.bounds.repeat(0, longest, node.extent)?.ascending
            && (is_spaced || node.bounds.data.is_none());
        if node.size == 0 {
            return Ok(());
        }
        self.count(item, copies)?;
        if longest <= node.contiguous_up_to {
            let (offset, size) = (node.plan.offset, node.size);
            let run =
                move |it: &Block| (step(offset, it.displacement as u64, scale), it.length * size);
            self.list.reserve(all.len())?;
            self.list.push_runs(all.iter().map(run));
            return Ok(());
        }
        blocks().try_for_each(|block| {
            let plan = node.plan.repeat(block.displacement * scale, block.length, node.extent);
            self.list.reserve(0).map(|()| self.list.push(plan))
        })
    }

    /// Adds to the totals. The item is not empty.
    fn count(&mut self, item: &Datatype, copies: u64) -> Result<()> {
        let node = &*item.0;
        let size = item.packed_size(copies).ok_or(Error::Overflow)?;
        self.uniform = node.uniform.filter(|_| self.size == 0 || self.uniform == node.uniform);
        self.size = narrow((self.size + size).into())? as u64;
        self.elements += copies * node.elements;
        self.external_size =
            self.external_size.saturating_add(copies.saturating_mul(node.external_size));
        Ok(())
    }

    fn add_slice(
        &mut self,
        item: &Datatype,
        size: u64,
        start: u64,
        length: u64,
        period: u64,
    ) -> Result<()> {
        let bytes = |items: u64| item.bytes(items, Unit::Extents);
        let rest = size.saturating_sub(start);
        let whole = rest.checked_div(period).unwrap_or(0);
        let stride = if whole > 1 { bytes(period)? } else { 0 };
        self.add(item, bytes(size - rest)?, length, whole, stride)?;
        let tail = rest - whole * period;
        self.add(item, bytes(size - tail)?, length.min(tail), 1, 0)?;
        self.bounds = self.bounds.resize(0, bytes(size)?)?;
        Ok(())
    }

    fn finish(self, form: Form, items: Vec<Datatype>) -> Result<Datatype> {
        let Self { size, elements, external_size, uniform, mut bounds, list } = self;
        let (lower_bound, extent) = bounds.lower_bound_and_extent()?;
        bounds.padded_end =
            (size > 0 && bounds.upper_marker.is_none()).then(|| lower_bound + extent);
        let (true_lower_bound, true_extent) = bounds.true_lower_bound_and_extent()?;
        let plan = list.finish();
        let contiguous_up_to = match size {
            0 => u64::MAX,
            _ if plan.is_one_run() && extent == size as i64 => i64::MAX as u64 / size,
            _ => plan.is_one_run().into(),
        };
        Ok(Datatype(Arc::new(Node {
            size,
            extent,
            true_lower_bound,
            contiguous_up_to,
            uniform,
            lower_bound,
            true_extent,
            elements,
            external_size,
            bounds,
            plan,
            form,
            items,
        })))
    }
}
