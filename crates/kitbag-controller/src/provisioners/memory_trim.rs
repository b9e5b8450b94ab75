//! Returns freed memory to the system, so that one large render does not enlarge the controller for good.
//!
//! Only glibc needs this. Once it has allocated large blocks, it keeps up to 64 MiB for each thread.
#![allow(unsafe_code)]

/// Fixes the thresholds above which glibc returns free memory. It would otherwise raise them over time.
pub fn fix_trim_threshold() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for threshold in [libc::M_TRIM_THRESHOLD, libc::M_MMAP_THRESHOLD] {
        // SAFETY: it takes no pointer, and only tunes the allocator.
        unsafe { libc::mallopt(threshold, 1 << 20) };
    }
}

/// Runs `work`, and then also returns the free pages in the middle of the heaps. This call blocks.
pub fn trimming<T>(work: impl FnOnce() -> T) -> T {
    let outcome = work();
    // SAFETY: it takes no pointer, and locks each heap as it goes.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
    outcome
}
