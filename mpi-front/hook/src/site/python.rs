//! The line of Python that has called mpi4py, through the interpreter's stable ABI.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;

use super::Site;

type Object = *mut c_void;

macro_rules! interpreter {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Interpreter {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Interpreter {
            fn find() -> Option<Self> {
                // SAFETY: the names end with a zero, and Python declares them with these types.
                Some(Self { $($name: unsafe {
                    let name = concat!(stringify!($name), "\0");
                    let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr().cast());
                    std::mem::transmute::<Object, Option<unsafe extern "C" fn($($argument),*) $(-> $result)?>>(address)?
                },)* })
            }
        }
    };
}

interpreter! {
    Py_IsInitialized() -> c_int;
    PyGILState_GetThisThreadState() -> Object;
    PyGILState_Ensure() -> c_int;
    PyGILState_Release(c_int);
    PyEval_GetFrame() -> Object;
    PyFrame_GetCode(Object) -> Object;
    PyFrame_GetLineNumber(Object) -> c_int;
    PyObject_GetAttrString(Object, *const c_char) -> Object;
    PyUnicode_EncodeFSDefault(Object) -> Object;
    PyBytes_AsString(Object) -> *const c_char;
    PyErr_Occurred() -> Object;
    PyErr_Clear();
    Py_DecRef(Object);
}

/// `None` where no Python code runs, as in the exit handler that calls `MPI_Finalize`.
pub(super) fn caller() -> Option<Site> {
    static PYTHON: LazyLock<Option<Interpreter>> = LazyLock::new(Interpreter::find);
    let python = PYTHON.as_ref()?;
    // SAFETY: the first two functions may be called at any time. mpi4py may have let go of the
    // interpreter's lock, and a thread of a running interpreter may take it again.
    unsafe {
        if (python.Py_IsInitialized)() == 0 || (python.PyGILState_GetThisThreadState)().is_null() {
            return None;
        }
        let state = (python.PyGILState_Ensure)();
        let site = python.current_line();
        (python.PyGILState_Release)(state);
        site
    }
}

impl Interpreter {
    /// # Safety
    /// This thread holds the interpreter's lock.
    unsafe fn current_line(&self) -> Option<Site> {
        let valid = |object: Object| (!object.is_null()).then_some(object);
        // SAFETY: the caller's promise. Each object is checked before it is passed on.
        unsafe {
            // An exception that is on its way must stay as it is.
            (self.PyErr_Occurred)().is_null().then_some(())?;
            let frame = valid((self.PyEval_GetFrame)())?;
            let line = (self.PyFrame_GetLineNumber)(frame).max(1) as u32;
            let code = (self.PyFrame_GetCode)(frame);
            let name = [code.addr(), line as usize];
            if let Some(site) = Site::find(name) {
                (self.Py_DecRef)(code);
                return Some(site);
            }
            // A new site keeps its code object, so that no other gets that address.
            let text = valid((self.PyObject_GetAttrString)(code, c"co_filename".as_ptr()));
            let bytes = text.and_then(|text| valid((self.PyUnicode_EncodeFSDefault)(text)));
            let file = bytes.map(|bytes| CStr::from_ptr((self.PyBytes_AsString)(bytes)));
            let site = file.map(|file| Site::in_file(name, &file.to_string_lossy(), line));
            [text, bytes].into_iter().flatten().for_each(|object| (self.Py_DecRef)(object));
            (self.PyErr_Clear)();
            site
        }
    }
}
