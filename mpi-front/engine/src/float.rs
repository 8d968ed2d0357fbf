//! Floating-point modes, which belong to a thread. The helper thread reduces in the application's.

use std::sync::atomic::{AtomicU32, Ordering};

/// The mode of the thread that last began a collective or a task.
static APPLICATION_MODE: AtomicU32 = AtomicU32::new(registers::DEFAULT);

/// All that decides the bits of a result: rounding, precision and the treatment of subnormals.
/// Traps are no part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatMode(u32);

impl FloatMode {
    /// This thread's.
    #[inline(always)]
    pub fn current() -> Self {
        Self(registers::read() & registers::MODE)
    }

    /// Runs `work` in this mode, whichever thread calls.
    #[inline(always)]
    pub fn apply<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(FloatMode);

        impl Drop for Restore {
            #[inline(always)]
            fn drop(&mut self) {
                self.0.set();
            }
        }

        /// The compiler may move arithmetic across a change of mode, but not out of a call.
        #[inline(never)]
        fn call<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        let _restore = Restore(Self::current());
        self.set();
        call(work)
    }

    #[inline(always)]
    fn set(self) {
        let before = registers::read();
        if before & registers::MODE != self.0 {
            registers::write(before & !registers::MODE | self.0);
        }
    }
}

/// Shows this thread's mode to the helper thread. The engine's lock orders what follows.
#[inline(always)]
pub(crate) fn publish() {
    APPLICATION_MODE.store(FloatMode::current().0, Ordering::Relaxed);
}

/// Gives the helper thread that mode, without traps, since it takes no signals.
pub(crate) fn adopt() {
    let mode = APPLICATION_MODE.load(Ordering::Relaxed) & registers::MODE;
    registers::write(registers::DEFAULT & !registers::MODE | mode);
}

cfg_select! {
    any(target_arch = "x86", target_arch = "x86_64") => {
        /// MXCSR in the low half, and the x87 control word in the high one.
        mod registers {
            use std::arch::asm;

            pub const DEFAULT: u32 = 0x037f_1f80;
            /// Rounding and precision of x87; flush to zero, rounding and denormals as zero of SSE.
            pub const MODE: u32 = 0x0f00_e040;

            #[inline(always)]
            pub fn read() -> u32 {
                let (mut sse, mut x87) = (0u32, 0u16);
                // SAFETY: each instruction fills its variable.
                unsafe {
                    asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &mut sse, in(reg) &mut x87, options(nostack, preserves_flags));
                }
                u32::from(x87) << 16 | sse
            }

            pub fn write(both: u32) {
                let (sse, x87) = (both & 0xffff, (both >> 16) as u16);
                // SAFETY: the bits come from these registers, and the application has chosen them.
                unsafe { asm!("ldmxcsr [{}]", "fldcw [{}]", in(reg) &sse, in(reg) &x87, options(nostack)) };
            }
        }
    }
    target_arch = "aarch64" => {
        /// FPCR.
        mod registers {
            use std::arch::asm;

            pub const DEFAULT: u32 = 0;
            /// AHP, DN, FZ, RMode and FZ16; AH and FIZ.
            pub const MODE: u32 = 0x07c8_0003;

            #[inline(always)]
            pub fn read() -> u32 {
                let control: u64;
                // SAFETY: any code may read this register.
                unsafe { asm!("mrs {}, fpcr", out(reg) control, options(nomem, nostack, preserves_flags)) };
                control as u32
            }

            pub fn write(control: u32) {
                // SAFETY: the bits come from this register, and the application has chosen them.
                unsafe { asm!("msr fpcr, {}", in(reg) u64::from(control), options(nostack, preserves_flags)) };
            }
        }
    }
    _ => {
        /// The C library's rounding direction.
        mod registers {
            unsafe extern "C" {
                safe fn fegetround() -> i32;
                safe fn fesetround(direction: i32) -> i32;
            }

            pub const DEFAULT: u32 = 0;
            pub const MODE: u32 = u32::MAX;

            pub fn read() -> u32 {
                fegetround() as u32
            }

            pub fn write(direction: u32) {
                fesetround(direction as i32);
            }
        }
    }
}
