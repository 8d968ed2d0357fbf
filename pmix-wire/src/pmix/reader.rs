//! Decodes items. Every length is checked against the input and the limits before it is believed.

use alloc::vec::Vec;

use super::value::bounded;
use super::{Format, Info, Key, MAX_DECODED, MAX_DEPTH, Namespace, Proc, Status, Type, Value};
use crate::{Error, Result};

pub(super) struct Reader<'a> {
    rest: &'a [u8],
    format: Format,
    depth: usize,
    /// Two bytes on the wire can stand for hundreds in memory, so lists draw on one budget.
    budget: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], format: Format) -> Self {
        Self { rest: bytes, format, depth: 0, budget: MAX_DECODED }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn unread(&self) -> usize {
        self.rest.len()
    }

    pub fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        let len = usize::try_from(len).map_err(|_| Error::Truncated)?;
        self.rest.split_off(..len).ok_or(Error::Truncated)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.rest.split_first_chunk().ok_or(Error::Truncated)?;
        self.rest = rest;
        Ok(*array)
    }

    pub fn until_nul(&mut self) -> Result<&'a [u8]> {
        let len = self.rest.iter().position(|&byte| byte == 0).ok_or(Error::Truncated)?;
        Ok(&self.take(len as u64 + 1)?[..len])
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    pub fn unsigned<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let mut n = 0;
        for shift in (0..=56).step_by(7) {
            let byte = self.byte()?;
            let last = byte < 0x80 || shift == 56;
            n |= u64::from(if last { byte } else { byte & 0x7f }) << shift;
            if last {
                break;
            }
        }
        n.try_into().map_err(|_| Error::Malformed("unsigned integer"))
    }

    pub fn signed<T: TryFrom<i64>>(&mut self) -> Result<T> {
        let zigzag: u64 = self.unsigned()?;
        let n = (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
        n.try_into().map_err(|_| Error::Malformed("signed integer"))
    }

    fn type_code(&mut self) -> Result<Type> {
        self.unsigned().map(Type)
    }

    fn nullable_string(&mut self) -> Result<Option<&'a [u8]>> {
        let len = self.signed()?;
        match self.take(len)? {
            [] => Ok(None),
            [text @ .., 0] => Ok(Some(text)),
            _ => Err(Error::Malformed("string")),
        }
    }

    /// A null string reads as an empty one.
    pub fn string(&mut self) -> Result<&'a [u8]> {
        self.nullable_string().map(Option::unwrap_or_default)
    }

    pub fn key(&mut self) -> Result<Key> {
        bounded("a key's length", utf8(self.string()?)?)
    }

    pub fn namespace(&mut self) -> Result<Namespace> {
        bounded("a namespace's length", utf8(self.string()?)?)
    }

    fn byte_object(&mut self) -> Result<&'a [u8]> {
        let len = self.unsigned()?;
        self.take(len)
    }

    pub fn proc(&mut self) -> Result<Proc> {
        Ok(Proc { namespace: self.namespace()?, rank: self.unsigned()? })
    }

    pub fn value(&mut self) -> Result<Value> {
        let code = self.type_code()?;
        self.element(code)
    }

    fn element(&mut self, code: Type) -> Result<Value> {
        if self.depth == MAX_DEPTH {
            return Err(Error::OverLimit { what: "the nesting of values", limit: MAX_DEPTH });
        }
        self.depth += 1;
        let start = self.rest;
        let value = self.understood(code);
        self.depth -= 1;
        let encoded = &start[..start.len() - self.rest.len()];
        Ok(value?.unwrap_or_else(|| Value::Opaque(code, encoded.to_vec())))
    }

    /// Reads one element, and returns it unless it is opaque.
    fn understood(&mut self, code: Type) -> Result<Option<Value>> {
        Ok(match code {
            _ if code.is_one_byte() => Some(Value::Unsigned(code, self.byte()?.into())),
            _ if code.is_unsigned() => Some(Value::Unsigned(code, self.unsigned()?)),
            _ if code.is_signed() => Some(Value::Signed(code, self.signed()?)),
            Type::BOOL => Some(Value::Bool(self.byte()? != 0)),
            Type::STRING => self.nullable_string()?.and_then(|it| utf8(it).ok()).map(Value::from),
            Type::BYTE_OBJECT => Some(Value::Bytes(self.byte_object()?.to_vec())),
            Type::PROC => {
                self.spend::<Proc>(1)?;
                Some(self.proc()?.into())
            }
            Type::DATA_ARRAY => self.data_array()?,
            _ => {
                self.skip(code)?;
                None
            }
        })
    }

    fn data_array(&mut self) -> Result<Option<Value>> {
        match self.type_code()? {
            Type::INFO => return Ok(Some(self.counted_infos()?.into())),
            // libpmix writes no count after the type of a null array.
            Type::UNDEF => {}
            code => {
                for _ in 0..self.unsigned::<u64>()? {
                    self.element(code)?;
                }
            }
        }
        Ok(None)
    }

    fn skip(&mut self, code: Type) -> Result<()> {
        use Type as T;
        let fields: &[Type] = match code {
            T::UNDEF => &[],
            T::FLOAT | T::DOUBLE | T::PROC_NSPACE => &[T::STRING],
            T::TIMEVAL => &[T::INT64, T::INT64],
            T::COMPRESSED_STRING | T::COMPRESSED_BYTE_OBJECT => &[T::BYTE_OBJECT],
            T::PROC_INFO => &[T::PROC, T::STRING, T::STRING, T::PID, T::BYTE],
            T::ENVAR => &[T::STRING, T::STRING, T::BYTE],
            T::DEVICE_DIST => &[T::STRING, T::STRING, T::UINT64, T::UINT16, T::UINT16],
            T::ENDPOINT => &[T::STRING, T::STRING, T::BYTE_OBJECT],
            T::PID | T::VALUE => return self.value().map(drop),
            T::REGEX => return self.skip_regex(),
            Type(code) => return Err(Error::UnknownType(code)),
        };
        fields.iter().try_for_each(|&field| self.element(field).map(drop))
    }

    fn skip_regex(&mut self) -> Result<()> {
        if self.until_nul()? != b"blob:" {
            return Ok(());
        }
        self.until_nul()?;
        let size = utf8(self.until_nul()?)?.strip_prefix("size=");
        let size = size.and_then(|size| size.trim_end_matches(':').parse().ok());
        self.take(size.ok_or(Error::Malformed("compressed regular expression"))?).map(drop)
    }

    fn info(&mut self) -> Result<Info> {
        Ok(Info { key: self.key()?, flags: self.unsigned()?, value: self.value()? })
    }

    pub fn counted_infos(&mut self) -> Result<Vec<Info>> {
        let count = self.unsigned()?;
        self.repeat(count, Self::info)
    }

    fn spend<T>(&mut self, count: usize) -> Result<()> {
        let left = self.budget.checked_sub(count.saturating_mul(size_of::<T>()));
        self.budget =
            left.ok_or(Error::OverLimit { what: "a decoded message's size", limit: MAX_DECODED })?;
        Ok(())
    }

    pub fn repeat<T>(
        &mut self,
        count: u64,
        mut element: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if count > self.rest.len() as u64 {
            return Err(Error::Truncated);
        }
        self.spend::<T>(count as usize)?;
        let mut list = Vec::with_capacity(count as usize);
        for _ in 0..count {
            list.push(element(self)?);
        }
        Ok(list)
    }

    /// Reads elements to the end of the buffer. A value of an unknown type has no known length,
    /// so it ends the list, and what came before it is kept.
    pub fn until_end<T>(
        &mut self,
        mut element: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut list = Vec::new();
        while !self.is_empty() {
            self.spend::<T>(1)?;
            match element(self) {
                Ok(it) => list.push(it),
                Err(Error::UnknownType(_)) => self.rest = &[],
                Err(error) => return Err(error),
            }
        }
        Ok(list)
    }

    fn expect_type(&mut self, code: Type) -> Result<()> {
        if self.format == Format::Described && self.type_code()? != code {
            return Err(Error::Malformed("item: not of the expected type"));
        }
        Ok(())
    }

    /// Reads the start of an item, and returns its number of elements.
    fn items(&mut self, code: Type) -> Result<u64> {
        self.expect_type(Type::INT32)?;
        let count = self.signed()?;
        self.expect_type(code)?;
        Ok(count)
    }

    fn exactly(&mut self, count: u64, code: Type) -> Result<&mut Self> {
        if self.items(code)? != count {
            return Err(Error::Malformed("item: not of the expected length"));
        }
        Ok(self)
    }

    /// Reads the start of an item of one element, which the caller then reads.
    pub fn item(&mut self, code: Type) -> Result<&mut Self> {
        self.exactly(1, code)
    }

    pub fn status(&mut self) -> Result<Status> {
        self.item(Type::STATUS)?.signed().map(Status)
    }

    pub fn size(&mut self) -> Result<u64> {
        self.item(Type::SIZE)?.unsigned()
    }

    pub fn list<T>(
        &mut self,
        code: Type,
        element: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        match self.size()? {
            0 => Ok(Vec::new()),
            count => self.exactly(count, code)?.repeat(count, element),
        }
    }

    pub fn procs(&mut self) -> Result<Vec<Proc>> {
        self.list(Type::PROC, Self::proc)
    }

    pub fn infos(&mut self) -> Result<Vec<Info>> {
        self.list(Type::INFO, Self::info)
    }

    pub fn key_values(&mut self) -> Result<Vec<Info>> {
        self.until_end(Self::key_value)
    }

    pub fn key_value(&mut self) -> Result<Info> {
        Ok(Info { key: self.item(Type::KVAL)?.key()?, flags: 0, value: self.value()? })
    }

    /// A BYTE_OBJECT or BUFFER item that holds further items.
    pub fn enclosed<T>(
        &mut self,
        code: Type,
        content: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.item(code)?;
        let format = if code == Type::BUFFER { self.byte()? } else { self.format as u8 };
        let rest = self.byte_object()?;
        // An empty buffer may have no type yet.
        let format = if rest.is_empty() { self.format } else { Format::from_byte(format)? };
        let mut inner = Self { rest, format, ..*self };
        let content = content(&mut inner);
        self.budget = inner.budget;
        content
    }
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::Malformed("name: not UTF-8"))
}
