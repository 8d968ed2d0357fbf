//! Encodes items. The mirror image of `reader`.

use alloc::vec::Vec;

use super::{Format, Info, Proc, Status, Type, Value};

pub(super) struct Writer {
    pub bytes: Vec<u8>,
    format: Format,
}

impl Writer {
    pub fn new(format: Format) -> Self {
        Self { bytes: Vec::new(), format }
    }

    pub fn byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    /// Seven bits a byte, except that a ninth byte holds the last eight.
    pub fn unsigned(&mut self, mut n: u64) {
        for _ in 0..8 {
            if n < 0x80 {
                break;
            }
            self.byte(n as u8 | 0x80);
            n >>= 7;
        }
        self.byte(n as u8);
    }

    pub fn signed(&mut self, n: i64) {
        self.unsigned(((n << 1) ^ (n >> 63)) as u64);
    }

    fn type_code(&mut self, code: Type) {
        self.unsigned(code.0.into());
    }

    pub fn string(&mut self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        self.signed(text.len() as i64 + 1);
        self.bytes.extend_from_slice(text);
        self.byte(0);
    }

    pub fn byte_object(&mut self, bytes: &[u8]) {
        self.unsigned(bytes.len() as u64);
        self.bytes.extend_from_slice(bytes);
    }

    pub fn proc(&mut self, proc: &Proc) {
        self.string(&proc.namespace);
        self.unsigned(proc.rank.into());
    }

    pub fn value(&mut self, value: &Value) {
        match value {
            Value::Bool(on) => {
                self.type_code(Type::BOOL);
                self.byte(u8::from(*on));
            }
            Value::Unsigned(code, n) => {
                self.type_code(*code);
                if code.is_one_byte() { self.byte(*n as u8) } else { self.unsigned(*n) }
            }
            Value::Signed(code, n) => {
                self.type_code(*code);
                self.signed(*n);
            }
            Value::String(text) => {
                self.type_code(Type::STRING);
                self.string(text);
            }
            Value::Bytes(bytes) => {
                self.type_code(Type::BYTE_OBJECT);
                self.byte_object(bytes);
            }
            Value::Proc(proc) => {
                self.type_code(Type::PROC);
                self.proc(proc);
            }
            Value::Infos(infos) => {
                self.type_code(Type::DATA_ARRAY);
                self.type_code(Type::INFO);
                self.counted_infos(infos);
            }
            Value::Opaque(code, encoded) => {
                self.type_code(*code);
                self.bytes.extend_from_slice(encoded);
            }
        }
    }

    fn info(&mut self, info: &Info) {
        self.string(&info.key);
        self.unsigned(info.flags.into());
        self.value(&info.value);
    }

    pub fn counted_infos(&mut self, infos: &[Info]) {
        self.unsigned(infos.len() as u64);
        infos.iter().for_each(|info| self.info(info));
    }

    fn items(&mut self, code: Type, count: usize) -> &mut Self {
        if self.format == Format::Described {
            self.type_code(Type::INT32);
        }
        self.signed(count as i64);
        if self.format == Format::Described {
            self.type_code(code);
        }
        self
    }

    /// Starts an item of one element, which the caller then writes.
    pub fn item(&mut self, code: Type) -> &mut Self {
        self.items(code, 1)
    }

    pub fn status(&mut self, status: Status) {
        self.item(Type::STATUS).signed(status.0.into());
    }

    pub fn size(&mut self, size: usize) {
        self.item(Type::SIZE).unsigned(size as u64);
    }

    pub fn list<T>(&mut self, code: Type, list: &[T], mut element: impl FnMut(&mut Self, &T)) {
        self.size(list.len());
        if !list.is_empty() {
            self.items(code, list.len());
            list.iter().for_each(|it| element(self, it));
        }
    }

    pub fn procs(&mut self, procs: &[Proc]) {
        self.list(Type::PROC, procs, Self::proc);
    }

    pub fn infos(&mut self, infos: &[Info]) {
        self.list(Type::INFO, infos, Self::info);
    }

    pub fn key_values(&mut self, values: &[Info]) {
        for info in values {
            self.item(Type::KVAL).string(&info.key);
            self.value(&info.value);
        }
    }

    /// A BYTE_OBJECT or BUFFER item that holds further items.
    pub fn enclosed(&mut self, code: Type, content: impl FnOnce(&mut Self)) {
        let mut inner = Self::new(self.format);
        content(&mut inner);
        self.item(code);
        if code == Type::BUFFER {
            self.byte(self.format as u8);
        }
        self.byte_object(&inner.bytes);
    }
}
