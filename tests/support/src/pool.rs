//! Lends clusters to tests that need one to themselves.
//!
//! A cluster takes seconds to start, so a pool starts one only when all its others are in use.

use std::ops::{Deref, DerefMut};

use parking_lot::{Condvar, Mutex};

/// A limited number of values, each of which is lent to one borrower at a time.
pub struct Pool<T> {
    /// The slots that are not lent. An empty slot stands for a value that has not been made yet.
    free: Mutex<Vec<Option<T>>>,
    returned: Condvar,
    make: fn() -> T,
}

/// A value that goes back to its pool when this is dropped.
pub struct Borrowed<T: 'static> {
    pool: &'static Pool<T>,
    slot: Option<T>,
}

impl<T> Pool<T> {
    pub fn new(size: usize, make: fn() -> T) -> Self {
        Self {
            free: Mutex::new((0..size).map(|_| None).collect()),
            returned: Condvar::new(),
            make,
        }
    }

    /// Waits for a free slot, and makes its value if it has none.
    pub fn borrow(&'static self) -> Borrowed<T> {
        let mut free = self.free.lock();
        self.returned.wait_while(&mut free, |free| free.is_empty());
        let slot = free.pop().flatten();
        drop(free);
        // The guard exists before the value, so that the slot is returned even if `make` panics.
        let mut borrowed = Borrowed { pool: self, slot };
        borrowed.slot.get_or_insert_with(self.make);
        borrowed
    }
}

impl<T> Deref for Borrowed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.slot.as_ref().unwrap()
    }
}

impl<T> DerefMut for Borrowed<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.slot.as_mut().unwrap()
    }
}

impl<T> Drop for Borrowed<T> {
    fn drop(&mut self) {
        self.pool.free.lock().push(self.slot.take());
        self.pool.returned.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;

    use super::*;

    fn pool<T>(size: usize, make: fn() -> T) -> &'static Pool<T> {
        Box::leak(Box::new(Pool::new(size, make)))
    }

    #[test]
    fn a_returned_value_is_lent_again_before_another_is_made() {
        let pool = pool(2, || 0);
        *pool.borrow() = 7;
        let (first, second) = (pool.borrow(), pool.borrow());
        assert_eq!((*first, *second), (7, 0));
    }

    #[test]
    fn borrowers_beyond_the_size_wait_for_their_turn() {
        let pool = pool(1, || 0);
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..100).for_each(|_| *pool.borrow() += 1));
            }
        });
        assert_eq!(*pool.borrow(), 800);
    }

    #[test]
    fn a_failed_start_does_not_use_up_a_slot() {
        static STARTS: AtomicUsize = AtomicUsize::new(0);
        let pool = pool(1, || assert!(STARTS.fetch_add(1, Ordering::Relaxed) > 0));
        assert!(thread::spawn(|| drop(pool.borrow())).join().is_err());
        assert_eq!(pool.free.lock().len(), 1);
        pool.borrow();
    }
}
