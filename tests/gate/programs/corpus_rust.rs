//! corpus_rust ITERATIONS PAUSE_US BEHAVIOUR: as corpus.c, with the containers of Rust.

use std::collections::VecDeque;
use std::time::Duration;

#[inline(never)]
fn leak_history(history: &mut VecDeque<String>, request: u64) {
    history.push_back(format!("request number {request:020}"));
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let pause = Duration::from_micros(args[2].parse().unwrap());
    let mut history = VecDeque::new();

    for request in 0..args[1].parse().unwrap() {
        leak_history(&mut history, request);
        if args[3] == "bounded" && history.len() > 100 {
            history.pop_front();
        }
        accountd::mark("request");
        std::thread::sleep(pause);
    }
}
