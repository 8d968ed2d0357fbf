//! Data representations. The file layer knows the standard's; the program's own are converted here,
//! and reach it as native bytes.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
};

use muster_datatype::{DataModel, Datatype, Primitive};
use muster_io::{Direction, Representation};

use crate::{lifetime::lock, prelude::*};

#[derive(Clone)]
pub enum Datarep {
    Native,
    Internal,
    External32,
    Registered(Arc<Registered>),
}

static REGISTERED: Mutex<BTreeMap<String, Datarep>> = Mutex::new(BTreeMap::new());

impl Datarep {
    pub fn name(&self) -> &str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => "external32",
            Self::Registered(registered) => &registered.name,
        }
    }

    fn find_among(registered: &BTreeMap<String, Self>, name: &str) -> Option<Self> {
        let standard = [Self::Native, Self::Internal, Self::External32];
        // ROMIO also takes the standard's names in capitals.
        let found = standard.into_iter().find(|datarep| datarep.name().eq_ignore_ascii_case(name));
        found.or_else(|| registered.get(name).cloned())
    }

    pub fn find(name: &str) -> Option<Self> {
        Self::find_among(&lock(&REGISTERED), name)
    }

    /// Says whether the name was free.
    pub fn register(new: Registered) -> bool {
        let mut registered = lock(&REGISTERED);
        let is_free = Self::find_among(&registered, &new.name).is_none();
        if is_free {
            registered.insert(new.name.clone(), Self::Registered(Arc::new(new)));
        }
        is_free
    }

    /// The conversion that is left to the file layer.
    pub fn representation(&self) -> Representation {
        match self {
            Self::External32 => Representation::External32,
            _ => Representation::Native,
        }
    }

    /// What stands for `datatype` in the file layer.
    pub fn stand_in(&self, datatype: &Type) -> Result<Datatype> {
        match self {
            Self::Registered(registered) => Ok(registered.layout(datatype)?.in_file),
            _ => Ok(datatype.engine.clone()),
        }
    }
}

/// The arguments of `MPI_Register_datarep`.
pub struct Registered {
    pub name: String,
    pub read: Callback,
    pub write: Callback,
    pub extent: Callback,
    pub state: Address,
}

struct Layout {
    in_file: Datatype,
    widths: HashMap<Primitive, u64>,
}

fn failed(role: &str, error: Error) -> Error {
    Error::new(ErrorClass::Conversion, format!("the {role} function failed: {}", error.message()))
}

impl Registered {
    fn layout(&self, datatype: &Type) -> Result<Layout> {
        let mut widths = HashMap::new();
        let in_file = datatype.engine.with_primitives(|primitive, leaf| -> Result<_> {
            let width = self.width(leaf).map_err(|error| failed("extent", error))?;
            widths.insert(primitive, width);
            Ok(Datatype::from(Primitive::Byte).contiguous(width)?)
        })?;
        Ok(Layout { in_file, widths })
    }

    fn width(&self, leaf: &Datatype) -> Result<u64> {
        let unusable = |why| Error::new(ErrorClass::Conversion, why);
        let named = Type::named(leaf).ok_or_else(|| unusable("an element has no named type"))?;
        let extent = self.extent.file_extent(&named, self.state)?;
        let width = u64::try_from(extent).ok().filter(|&width| width > 0);
        width.ok_or_else(|| unusable("an extent must be positive"))
    }

    /// `None` if the program wants this direction left native.
    pub fn conversion(
        &self,
        direction: Direction,
        user: Address,
        count: u64,
        datatype: &Obj<Type>,
    ) -> Result<Option<Conversion>> {
        let function = if direction == Direction::Read { self.read } else { self.write };
        if function.is_null() {
            return Ok(None);
        }
        let layout = self.layout(datatype)?;
        let image = muster_io::zeroed(layout.in_file.size().saturating_mul(count))?;
        let (datatype, state) = (datatype.clone(), self.state);
        Ok(Some(Conversion { function, state, user, count, datatype, layout, image }))
    }
}

/// One access's data, between the program's buffer and its image in the file's representation.
pub struct Conversion {
    function: Callback,
    state: Address,
    user: Address,
    count: u64,
    datatype: Obj<Type>,
    layout: Layout,
    pub image: Vec<u8>,
}

/// How much of the data lies in the first bytes of an image.
#[derive(Default)]
struct Prefix {
    items: u64,
    native_bytes: u64,
}

impl Conversion {
    /// The whole items in the first `bytes` of one element.
    fn part_of_element(&self, mut bytes: u64) -> Prefix {
        let mut prefix = Prefix::default();
        for (primitive, repeats) in self.datatype.engine.signature(1) {
            let width = self.layout.widths[&primitive];
            let items = repeats.min(bytes / width);
            prefix.items += items;
            prefix.native_bytes += items * primitive.size(DataModel::NATIVE);
            bytes -= items * width;
            if items < repeats {
                break;
            }
        }
        prefix
    }

    /// The native size of the whole items in the first `bytes` of the image.
    pub fn native_bytes(&self, bytes: u64) -> u64 {
        let size = self.layout.in_file.size().max(1);
        bytes / size * self.datatype.engine.size() + self.part_of_element(bytes % size).native_bytes
    }

    /// Converts the whole items in the first `bytes` of the image, to it or from it.
    pub fn run(&mut self, bytes: u64) -> Result<()> {
        let size = self.layout.in_file.size();
        if size == 0 {
            return Ok(());
        }
        let (whole, each) = (self.count.min(bytes / size), self.part_of_element(u64::MAX).items);
        let total = whole * each + self.part_of_element(bytes % size).items;
        // Each call starts at an element, and has a count that fits an `int`.
        let step = (i32::MAX as u64 / each).max(1) * each;
        let mut position = 0;
        while position < total {
            let image = self.image[(position / each * size) as usize..].as_mut_ptr();
            let (user, items) = (self.user.ptr(), step.min(total - position));
            (self.function.convert(
                user,
                &self.datatype,
                items,
                image,
                position as i64,
                self.state,
            ))
            .map_err(|error| failed("conversion", error))?;
            position += items;
        }
        Ok(())
    }
}
