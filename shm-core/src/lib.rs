//! Rings and wake-up flags in shared memory, without an allocator or an operating system.
