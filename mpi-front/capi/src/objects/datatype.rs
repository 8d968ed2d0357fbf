//! Datatypes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use muster_datatype::{Datatype, Primitive};

use crate::{memory, prelude::*};

pub struct Type {
    pub engine: Datatype,
    committed: AtomicBool,
    pub contents: Contents,
    pub attributes: Attributes,
}

/// A constructor and its arguments, as `MPI_Type_get_contents` returns them.
pub struct Contents {
    pub combiner: i32,
    pub integers: Vec<i64>,
    pub addresses: Vec<i64>,
    /// Present if the constructor was a large-count one, which puts counts and addresses here.
    pub large_counts: Option<Vec<i64>>,
    pub types: Vec<Obj<Type>>,
}

impl Contents {
    pub fn new(combiner: i32, large: bool, types: Vec<Obj<Type>>) -> Self {
        let large_counts = large.then(Vec::new);
        Self { combiner, integers: Vec::new(), addresses: Vec::new(), large_counts, types }
    }

    pub fn integers(mut self, values: &[Int]) -> Result<Self> {
        memory::extend(&mut self.integers, values.iter().map(|value| value.as_given()))?;
        Ok(self)
    }

    pub fn counts(mut self, values: &[u64]) -> Result<Self> {
        let values = values.iter().map(|value| value.cast_signed());
        memory::extend(self.large_counts.as_mut().unwrap_or(&mut self.integers), values)?;
        Ok(self)
    }

    /// Strides or displacements, which count bytes or else extents.
    pub fn offsets(mut self, values: &[i64], in_bytes: bool) -> Result<Self> {
        let small = if in_bytes { &mut self.addresses } else { &mut self.integers };
        memory::extend(self.large_counts.as_mut().unwrap_or(small), values.iter().copied())?;
        Ok(self)
    }
}

impl Drop for Contents {
    /// Frees any depth of nesting in a loop.
    fn drop(&mut self) {
        while let Some(item) = self.types.pop() {
            if let Some(mut last) = item.into_inner() {
                self.types.append(&mut last.contents.types);
            }
        }
    }
}

impl Type {
    pub fn new(engine: Datatype, contents: Contents, committed: bool) -> Self {
        Self { engine, committed: committed.into(), contents, attributes: Attributes::default() }
    }

    /// A new type with the same type map and no attributes.
    pub fn duplicate(old: &Obj<Self>) -> Result<Obj<Self>> {
        let contents = Contents::new(constants::COMBINER_DUP, false, vec![old.clone()]);
        Obj::new(Self::new(old.engine.clone(), contents, old.is_committed()))
    }

    #[inline]
    pub fn is_committed(&self) -> bool {
        self.committed.load(Relaxed)
    }

    pub fn commit(&self) {
        self.committed.store(true, Relaxed);
    }

    /// Whether the program never frees it: a named type, or one of Fortran's parameterised ones.
    pub fn is_permanent(&self) -> bool {
        use constants::*;
        let permanent =
            [COMBINER_NAMED, COMBINER_F90_INTEGER, COMBINER_F90_REAL, COMBINER_F90_COMPLEX];
        permanent.contains(&self.contents.combiner)
    }

    /// The named type that `leaf`, a primitive inside some type, came from.
    pub fn named(leaf: &Datatype) -> Option<Obj<Self>> {
        let primitive = leaf.uniform_primitive()?;
        let candidates = || names_of(primitive).iter().filter_map(|&id| Obj::<Self>::from_id(id));
        candidates().find(|named| named.engine.is(leaf)).or_else(|| candidates().next())
    }
}

impl Object for Type {
    object!(Datatype);

    fn predefined(id: u32) -> Option<Self> {
        let engine = match id {
            handles::LB => Datatype::lower_marker(),
            handles::UB => Datatype::upper_marker(),
            handles::BFLOAT16 => Datatype::from(Primitive::Byte).contiguous(2).ok()?,
            handles::TWO_COMPLEX => Datatype::from(Primitive::ComplexF32).contiguous(2).ok()?,
            handles::TWO_DOUBLE_COMPLEX => {
                Datatype::from(Primitive::ComplexF64).contiguous(2).ok()?
            }
            _ => (*Primitive::ALL.iter().find(|&&primitive| names_of(primitive).contains(&id))?)
                .into(),
        };
        Some(Self::new(engine, Contents::new(constants::COMBINER_NAMED, false, Vec::new()), true))
    }
}

/// The named types that are this primitive. Fortran's type of that explicit size, if any, is first.
pub fn names_of(primitive: Primitive) -> &'static [u32] {
    use Primitive::*;
    use handles::*;
    match primitive {
        Byte => &[BYTE, PACKED],
        Char => &[CHAR, CHARACTER],
        WideChar => &[WCHAR],
        I8 => &[INTEGER1, INT8_T, SIGNED_CHAR],
        I16 => &[INTEGER2, INT16_T, SHORT],
        I32 => &[INTEGER4, INT32_T, INT, INTEGER],
        I64 => &[INTEGER8, INT64_T, LONG_LONG, OFFSET, COUNT],
        I128 => &[INTEGER16],
        U8 => &[UINT8_T, UNSIGNED_CHAR],
        U16 => &[UINT16_T, UNSIGNED_SHORT],
        U32 => &[UINT32_T, UNSIGNED],
        U64 => &[UINT64_T, UNSIGNED_LONG_LONG],
        U128 => &[],
        Long => &[LONG],
        UnsignedLong => &[UNSIGNED_LONG],
        Address => &[AINT],
        F16 => &[REAL2, C_FLOAT16],
        F32 => &[REAL4, FLOAT, REAL],
        F64 => &[REAL8, DOUBLE, DOUBLE_PRECISION],
        F128 => &[REAL16],
        LongDouble => &[LONG_DOUBLE],
        ComplexF16 => &[COMPLEX4],
        ComplexF32 => &[COMPLEX8, C_FLOAT_COMPLEX, CXX_FLOAT_COMPLEX, COMPLEX],
        ComplexF64 => &[COMPLEX16, C_DOUBLE_COMPLEX, CXX_DOUBLE_COMPLEX, DOUBLE_COMPLEX],
        ComplexF128 => &[COMPLEX32],
        ComplexLongDouble => &[C_LONG_DOUBLE_COMPLEX, CXX_LONG_DOUBLE_COMPLEX],
        Bool8 => &[LOGICAL1, C_BOOL, CXX_BOOL],
        Bool16 => &[LOGICAL2],
        Bool32 => &[LOGICAL4, LOGICAL],
        Bool64 => &[LOGICAL8],
        Bool128 => &[LOGICAL16],
        ShortInt => &[SHORT_INT],
        IntInt => &[TWO_INT, TWO_INTEGER],
        LongInt => &[LONG_INT],
        FloatInt => &[FLOAT_INT],
        DoubleInt => &[DOUBLE_INT],
        LongDoubleInt => &[LONG_DOUBLE_INT],
        FloatFloat => &[TWO_REAL],
        DoubleDouble => &[TWO_DOUBLE_PRECISION],
    }
}

impl From<muster_datatype::Error> for Error {
    fn from(error: muster_datatype::Error) -> Self {
        let is_memory = error == muster_datatype::Error::NoMemory;
        Self::new(if is_memory { ErrorClass::NoMem } else { ErrorClass::Arg }, error.to_string())
    }
}
