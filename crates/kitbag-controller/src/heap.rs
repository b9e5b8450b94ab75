//! Returns freed memory to the system, so that one greedy render does not stay in the controller's size.
//!
//! Only glibc needs to be told. Once it has seen large blocks, it keeps up to 64 MiB for each thread.
#![allow(unsafe_code)]

/// Fixes the size from which free memory at the end of a heap is returned, which would otherwise grow.
pub fn keep_little() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for threshold in [libc::M_TRIM_THRESHOLD, libc::M_MMAP_THRESHOLD] {
        // SAFETY: it takes no pointer, and only tunes the allocator.
        unsafe { libc::mallopt(threshold, 1 << 20) };
    }
}

/// Runs `work`, and then returns the free pages inside the heaps too. It blocks.
pub fn trimming<T>(work: impl FnOnce() -> T) -> T {
    let outcome = work();
    // SAFETY: it takes no pointer, and locks each heap as it goes.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
    outcome
}
