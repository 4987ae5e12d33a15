// main, outer, Worker::inner, leaf.
use std::ptr::{read_volatile, write_volatile};

struct Worker(u64);

#[inline(never)]
fn leaf(value: &mut u64) {
    for _ in 0..1000 {
        unsafe { write_volatile(value, read_volatile(value).wrapping_mul(31) + 1) }
    }
}

impl Worker {
    #[inline(never)]
    fn inner(&mut self) -> u64 {
        for _ in 0..50_000 {
            leaf(&mut self.0);
        }
        self.0
    }
}

#[inline(never)]
fn outer() -> u64 {
    Worker(1).inner() % 1000
}

fn main() {
    println!("{}", outer());
}
