//! Type maps written out entry by entry, as the standard defines them, and random types to compare.

use fastrand::Rng;
use muster_datatype::{
    Block, DataModel, Datatype, Dimension, Distribution, Field, Order, Primitive, Window,
};

#[derive(Clone, Copy, Debug)]
pub enum Entry {
    Data {
        size: i64,
        alignment: i64,
    },
    /// The end of an inner type's padding.
    Padding,
    Lower,
    Upper,
}

#[derive(Clone, Debug, Default)]
pub struct TypeMap {
    pub entries: Vec<(Entry, i64)>,
    pub signature: Vec<Primitive>,
}

impl TypeMap {
    /// The displacement and size of each basic element.
    pub fn data(&self) -> impl Iterator<Item = (i64, i64)> {
        self.entries.iter().filter_map(|&(entry, at)| match entry {
            Entry::Data { size, .. } => Some((at, size)),
            _ => None,
        })
    }

    pub fn true_bounds(&self) -> (i64, i64) {
        let low = self.data().map(|(at, _)| at).min();
        (low.unwrap_or(0), self.data().map(|(at, size)| at + size).max().unwrap_or(0))
    }

    pub fn bounds(&self) -> (i64, i64) {
        let (mut lower, mut upper, mut widest) = (Vec::new(), Vec::new(), 1);
        let (low, mut high) = self.true_bounds();
        for &(entry, at) in &self.entries {
            match entry {
                Entry::Data { alignment, .. } => widest = widest.max(alignment),
                Entry::Padding => high = high.max(at),
                Entry::Lower => lower.push(at),
                Entry::Upper => upper.push(at),
            }
        }
        while (high - low) % widest != 0 {
            high += 1;
        }
        (lower.into_iter().min().unwrap_or(low), upper.into_iter().max().unwrap_or(high))
    }

    pub fn extent(&self) -> i64 {
        self.bounds().1 - self.bounds().0
    }

    pub fn append(&mut self, item: &Self, length: u64, displacement: i64) {
        let extent = item.extent();
        let padding = item.data().next().map(|_| (Entry::Padding, item.bounds().1));
        for index in 0..length as i64 {
            let moved = |&(entry, at): &(Entry, i64)| (entry, at + displacement + index * extent);
            self.entries.extend(item.entries.iter().chain(&padding).map(moved));
            self.signature.extend(&item.signature);
        }
    }

    fn resize(&mut self, lower_bound: i64, extent: i64) {
        self.entries.retain(|(entry, _)| matches!(entry, Entry::Data { .. }));
        self.entries.extend([(Entry::Lower, lower_bound), (Entry::Upper, lower_bound + extent)]);
    }

    /// The elements of an array whose index is `chosen` in every dimension.
    fn array(
        item: &Self,
        sizes: &[u64],
        order: Order,
        chosen: impl Fn(usize, u64) -> bool,
    ) -> Self {
        let mut fastest_first: Vec<_> = (0..sizes.len()).collect();
        if order == Order::C {
            fastest_first.reverse();
        }
        let (mut map, total) = (Self::default(), sizes.iter().product::<u64>());
        for position in 0..total {
            let mut rest = position;
            if fastest_first.iter().all(|&dimension| {
                let index = rest % sizes[dimension];
                rest /= sizes[dimension];
                chosen(dimension, index)
            }) {
                map.append(item, 1, position as i64 * item.extent());
            }
        }
        map.resize(0, total as i64 * item.extent());
        map
    }
}

/// A random type, and its type map.
pub fn random_type(random: &mut Rng, model: DataModel, depth: u32) -> (Datatype, TypeMap) {
    if depth == 0 {
        return primitive(*random.choice(Primitive::ALL).unwrap(), model);
    }
    let inner_depth = random.u32(depth.saturating_sub(2)..depth);
    let (item, item_map) = random_type(random, model, inner_depth);
    if item_map.entries.len() > 300 {
        return (item, item_map);
    }
    let mut map = TypeMap::default();
    let in_bytes = random.bool();
    let (unit, reach) = if in_bytes { (1, 90) } else { (item_map.extent(), 7) };
    let block = |random: &mut Rng| Block {
        length: random.u64(0..4),
        displacement: random.i64(-reach..reach),
    };
    let datatype = match random.u32(0..7) {
        0 => {
            let count = random.u64(0..12);
            map.append(&item_map, count, 0);
            item.contiguous(count)
        }
        1 => {
            let (count, Block { length, displacement: stride }) =
                (random.u64(0..12), block(random));
            (0..count as i64)
                .for_each(|index| map.append(&item_map, length, index * stride * unit));
            if in_bytes {
                item.hvector(count, length, stride)
            } else {
                item.vector(count, length, stride)
            }
        }
        2 => {
            let blocks: Vec<_> = (0..random.u32(0..12)).map(|_| block(random)).collect();
            blocks
                .iter()
                .for_each(|block| map.append(&item_map, block.length, block.displacement * unit));
            if in_bytes { item.hindexed(blocks) } else { item.indexed(blocks) }
        }
        3 => {
            let mut members = vec![(item, item_map)];
            members.extend((0..random.u32(0..4)).map(|_| random_type(random, model, inner_depth)));
            Datatype::structure(members.iter().map(|(datatype, member)| {
                let Block { length, displacement } = block(random);
                let displacement = if in_bytes { displacement } else { map.true_bounds().1 };
                map.append(member, length, displacement);
                Field { length, displacement, datatype }
            }))
        }
        4 => {
            let extent = if in_bytes { random.i64(-20..70) } else { item.size() as i64 };
            let lower_bound = random.i64(-20..20);
            map = item_map;
            map.resize(lower_bound, extent);
            item.resized(lower_bound, extent)
        }
        5 => return subarray(random, &item, &item_map),
        _ => return darray(random, &item, &item_map),
    };
    (datatype.unwrap(), map)
}

fn primitive(primitive: Primitive, model: DataModel) -> (Datatype, TypeMap) {
    let data = |of: Primitive| Entry::Data {
        size: of.size(model) as i64,
        alignment: of.alignment(model) as i64,
    };
    let entries = match primitive.pair() {
        Some((value, location)) => {
            let offset = value.size(model).next_multiple_of(location.alignment(model));
            vec![(data(value), 0), (data(location), offset as i64)]
        }
        None => vec![(data(primitive), 0)],
    };
    (Datatype::primitive(primitive, model), TypeMap { entries, signature: vec![primitive] })
}

fn subarray(random: &mut Rng, item: &Datatype, item_map: &TypeMap) -> (Datatype, TypeMap) {
    let order = random.choice([Order::C, Order::Fortran]).unwrap();
    let sizes: Vec<_> = (0..random.u32(1..4)).map(|_| random.u64(1..6)).collect();
    let window = |&size: &u64| {
        let length = random.u64(1..=size);
        Window { size, start: random.u64(0..=size - length), length }
    };
    let windows: Vec<_> = sizes.iter().map(window).collect();
    let map = TypeMap::array(item_map, &sizes, order, |dimension, index| {
        let Window { start, length, .. } = windows[dimension];
        (start..start + length).contains(&index)
    });
    (item.subarray(&windows, order).unwrap(), map)
}

fn darray(random: &mut Rng, item: &Datatype, item_map: &TypeMap) -> (Datatype, TypeMap) {
    let order = random.choice([Order::C, Order::Fortran]).unwrap();
    let sizes: Vec<_> = (0..random.u32(1..4)).map(|_| random.u64(1..9)).collect();
    let (mut dimensions, mut owners, mut rank) = (Vec::new(), Vec::new(), 0);
    for &size in &sizes {
        let (processes, extra) = (random.u64(1..4), random.u64(1..4));
        let least = size.div_ceil(processes);
        let choices = [
            (Distribution::Block(None), least),
            (Distribution::Block(Some(least + extra)), least + extra),
            (Distribution::Cyclic(None), 1),
            (Distribution::Cyclic(Some(extra)), extra),
            (Distribution::None, size),
        ];
        let (distribution, block) = random.choice(choices).unwrap();
        let coordinate = random.u64(0..processes);
        rank = rank * processes + coordinate;
        dimensions.push(Dimension { size, distribution, processes });
        owners.push(move |index: u64| index / block % processes == coordinate);
    }
    let map = TypeMap::array(item_map, &sizes, order, |dimension, index| owners[dimension](index));
    (item.darray(rank, &dimensions, order).unwrap(), map)
}
