//! The first instructions of an entry point.
//!
//! They are assembly because Rust gives no return address, and so that the hook adds no compiled
//! code to any entry point. Every argument is an integer or a pointer, and the caller removes those
//! on the stack, so one routine can take the arguments of any function and pass them on.

/// The most words of arguments that a function has.
pub const WORDS: usize = 16;

/// Where `trampoline` has left the arguments that came in registers.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Frame(*const usize);

impl Frame {
    /// The caller's stack pointer.
    pub fn stack(self) -> usize {
        self.0.wrapping_add(RETURN_ADDRESS + 1).addr()
    }

    /// # Safety
    /// The call has not returned.
    pub unsafe fn return_address(self) -> usize {
        // SAFETY: the caller's promise.
        unsafe { self.0.add(RETURN_ADDRESS).read() }
    }

    /// # Safety
    /// The call has not returned, and has `count` words of arguments.
    #[inline(always)]
    pub unsafe fn copy_words(self, count: usize, words: &mut [usize; WORDS]) {
        let (in_registers, on_stack) = words.split_at_mut(REGISTERS);
        // SAFETY: the caller's promise. All registers are saved, whatever the count.
        unsafe {
            for (index, word) in in_registers.iter_mut().enumerate() {
                *word = load(self.0.add(index));
            }
            for (index, word) in
                on_stack.iter_mut().enumerate().take(count.saturating_sub(REGISTERS))
            {
                *word = load(self.0.add(RETURN_ADDRESS + 1 + index));
            }
        }
    }
}

/// Reads one word by itself. A wider load of words that were just stored would stall for 4 ns.
///
/// # Safety
/// `word` can be read.
#[inline(always)]
unsafe fn load(word: *const usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { word.read_volatile() }
}

/// Calls `body` with at least the first `count` words. It ignores those that it does not have.
///
/// # Safety
/// `body` is an entry point's, and the words are its arguments.
#[inline(always)]
pub unsafe fn call(body: *const (), count: usize, words: &[usize; WORDS]) -> i32 {
    macro_rules! call_with {
        ($($index:literal)*) => {
            std::mem::transmute::<*const (), unsafe extern "C-unwind" fn($(call_with!(@ $index)),*) -> i32>(body)(
                $(load(&words[$index])),*
            )
        };
        (@ $index:literal) => { usize };
    }
    // SAFETY: the caller's promise, and see the module.
    unsafe {
        match count {
            ..=8 => call_with!(0 1 2 3 4 5 6 7),
            _ => call_with!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15),
        }
    }
}

// For each processor: how many arguments come in registers, and where in a `Frame` the return address
// is, which the other arguments follow. `stub!` goes to `body`, or else with `entry` to `trampoline`.
cfg_select! {
    target_arch = "x86_64" => {
        pub const REGISTERS: usize = 6;
        const RETURN_ADDRESS: usize = 7;

        macro_rules! stub {
            ($($operands:tt)*) => {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    ".hidden {is_on}",
                    "cmp byte ptr [rip + {is_on}], 0",
                    "je {body}",
                    ".hidden {entry}",
                    "lea r11, [rip + {entry}]",
                    "jmp {trampoline}",
                    ".cfi_endproc",
                    $($operands)*
                )
            };
        }

        #[unsafe(naked)]
        pub unsafe extern "C-unwind" fn trampoline() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 56",
                ".cfi_adjust_cfa_offset 56",
                "mov [rsp], rdi",
                "mov [rsp + 8], rsi",
                "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx",
                "mov [rsp + 32], r8",
                "mov [rsp + 40], r9",
                "mov rdi, r11",
                "mov rsi, rsp",
                "call {divert}",
                "add rsp, 56",
                ".cfi_adjust_cfa_offset -56",
                "ret",
                ".cfi_endproc",
                divert = sym super::divert,
            )
        }
    }
    target_arch = "x86" => {
        pub const REGISTERS: usize = 0;
        const RETURN_ADDRESS: usize = 0;

        macro_rules! stub {
            ($($operands:tt)*) => {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    ".hidden {is_on}, {entry}, {body}, {trampoline}",
                    "call 2f",
                    "3: cmpb $0, ({is_on} - 3b)(%eax)",
                    "je {body}",
                    "leal ({entry} - 3b)(%eax), %eax",
                    "jmp {trampoline}",
                    "2: movl (%esp), %eax",
                    "ret",
                    ".cfi_endproc",
                    $($operands)*
                    options(att_syntax),
                )
            };
        }

        #[unsafe(naked)]
        pub unsafe extern "C-unwind" fn trampoline() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                ".hidden {divert}",
                "mov ecx, esp",
                "sub esp, 12",
                ".cfi_adjust_cfa_offset 12",
                "mov [esp], eax",
                "mov [esp + 4], ecx",
                "call {divert}",
                "add esp, 12",
                ".cfi_adjust_cfa_offset -12",
                "ret",
                ".cfi_endproc",
                divert = sym super::divert,
            )
        }
    }
    target_arch = "aarch64" => {
        pub const REGISTERS: usize = 8;
        const RETURN_ADDRESS: usize = 9;

        // The linker may use x16 and x17 on the way to a far address.
        macro_rules! stub {
            ($($operands:tt)*) => {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    $crate::os::spell!(hide "{is_on}, {entry}"),
                    $crate::os::spell!(page "adrp x9, " "{is_on}"),
                    $crate::os::spell!(offset "ldrb w9, [x9, " "{is_on}" "]"),
                    $crate::os::spell!(if_zero "w9" "{body}"),
                    $crate::os::spell!(page "adrp x9, " "{entry}"),
                    $crate::os::spell!(offset "add x9, x9, " "{entry}" ""),
                    "b {trampoline}",
                    ".cfi_endproc",
                    $($operands)*
                )
            };
        }

        #[unsafe(naked)]
        pub unsafe extern "C-unwind" fn trampoline() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "stp x0, x1, [sp, #-80]!",
                ".cfi_def_cfa_offset 80",
                "stp x2, x3, [sp, #16]",
                "stp x4, x5, [sp, #32]",
                "stp x6, x7, [sp, #48]",
                "stp x29, x30, [sp, #64]",
                ".cfi_offset x29, -16",
                ".cfi_offset x30, -8",
                "add x29, sp, #64",
                "mov x0, x9",
                "mov x1, sp",
                "bl {divert}",
                "ldp x29, x30, [sp, #64]",
                "add sp, sp, #80",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "ret",
                ".cfi_endproc",
                divert = sym super::divert,
            )
        }
    }
}

pub(crate) use stub;

/// Defines the entry point `$symbol`, which is `$body` behind the hook. `$unbuffered` is the same,
/// but for a send that waits for its receive.
macro_rules! hooked {
    ($symbol:ident = $body:path, $($rest:tt)*) => {
        hooked!($symbol = $body | $body, $($rest)*);
    };
    ($symbol:ident = $body:path | $unbuffered:path, $name:literal, $kind:ident, $form:ident, $parameters:expr, $roles:expr) => {
        const _: () = {
            use muster_hook::{Form, Function, Kind};
            #[allow(unused_imports)]
            use $crate::hook::entry::{Entry, words::*};

            static ENTRY: Entry = Entry::new(
                Function { name: $name, kind: Kind::$kind, form: Form::$form },
                [$body as *const (), $unbuffered as *const ()],
                &$parameters,
                &$roles,
            );

            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            unsafe extern "C-unwind" fn $symbol() {
                $crate::hook::stub::stub!(
                    is_on = sym $crate::hook::IS_ON,
                    body = sym $body,
                    entry = sym ENTRY,
                    trampoline = sym $crate::hook::stub::trampoline,
                )
            }
        };
    };
}

pub(crate) use hooked;
