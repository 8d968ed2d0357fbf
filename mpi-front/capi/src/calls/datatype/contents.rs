//! Decoding a datatype.

use crate::objects::datatype::Contents;
use crate::prelude::*;

fn require_small(contents: &Contents) -> Result<()> {
    if contents.large_counts.is_some() {
        let fault = "a datatype from a large-count constructor needs the large-count query";
        return Err(Error::new(ErrorClass::Type, fault));
    }
    Ok(())
}

fn require_room(room: Int, needed: usize) -> Result<()> {
    if room.to::<u64>()? < needed as u64 {
        return Err(room.invalid(format_args!("must be at least {needed}")));
    }
    Ok(())
}

fn envelope(
    contents: &Contents,
    integers: Out,
    addresses: Out,
    datatypes: Out,
    combiner: Out,
) -> Result<()> {
    integers.set(contents.integers.len())?;
    addresses.set(contents.addresses.len())?;
    datatypes.set(contents.types.len())?;
    combiner.set(contents.combiner)
}

/// `MPI_Type_get_envelope`.
pub fn type_get_envelope(
    datatype: Obj<Type>,
    integers: Out,
    addresses: Out,
    datatypes: Out,
    combiner: Out,
) -> Result<()> {
    require_small(&datatype.contents)?;
    envelope(&datatype.contents, integers, addresses, datatypes, combiner)
}

/// `MPI_Type_get_envelope_c`.
pub fn type_get_envelope_c(
    datatype: Obj<Type>,
    integers: Out,
    addresses: Out,
    large_counts: Out,
    datatypes: Out,
    combiner: Out,
) -> Result<()> {
    large_counts.set(datatype.contents.large_counts.as_ref().map_or(0, Vec::len))?;
    envelope(&datatype.contents, integers, addresses, datatypes, combiner)
}

fn arguments(
    contents: &Contents,
    room: [Int; 3],
    integers: OutInts,
    addresses: OutInts,
    datatypes: OutHandles<Type>,
) -> Result<()> {
    if contents.combiner == constants::COMBINER_NAMED {
        return Err(Error::new(ErrorClass::Type, "a named datatype has no contents"));
    }
    require_room(room[0], contents.integers.len())?;
    require_room(room[1], contents.addresses.len())?;
    require_room(room[2], contents.types.len())?;
    integers.write(&contents.integers)?;
    addresses.write(&contents.addresses)?;
    contents
        .types
        .iter()
        .enumerate()
        .try_for_each(|(index, item)| datatypes.set(index, item.clone()))
}

/// `MPI_Type_get_contents`.
pub fn type_get_contents(
    datatype: Obj<Type>,
    max_integers: Int,
    max_addresses: Int,
    max_datatypes: Int,
    integers: OutInts,
    addresses: OutInts,
    datatypes: OutHandles<Type>,
) -> Result<()> {
    require_small(&datatype.contents)?;
    arguments(
        &datatype.contents,
        [max_integers, max_addresses, max_datatypes],
        integers,
        addresses,
        datatypes,
    )
}

/// `MPI_Type_get_contents_c`.
pub fn type_get_contents_c(
    datatype: Obj<Type>,
    max_integers: Int,
    max_addresses: Int,
    max_large_counts: Int,
    max_datatypes: Int,
    integers: OutInts,
    addresses: OutInts,
    large_counts: OutInts,
    datatypes: OutHandles<Type>,
) -> Result<()> {
    let counts = datatype.contents.large_counts.as_deref().unwrap_or_default();
    require_room(max_large_counts, counts.len())?;
    large_counts.write(counts)?;
    arguments(
        &datatype.contents,
        [max_integers, max_addresses, max_datatypes],
        integers,
        addresses,
        datatypes,
    )
}
