//! The parts of the campaign that drive a supervisor. Run it with `tests/campaign`.

mod actions;
mod checks;
mod commands;
mod crashes;
mod lane;
mod model;
mod random;
mod soak;
mod tracer;
mod world;

use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let numbers: Option<Vec<usize>> = arguments.iter().skip(1).map(|it| it.parse().ok()).collect();
    let (Some(part), Some(&[seed, size])) = (arguments.first(), numbers.as_deref()) else {
        return usage();
    };
    let rng = &mut fastrand::Rng::with_seed(seed as u64);
    let figures = match part.as_str() {
        "crashes" => crashes::run(rng, Some(size).filter(|&size| size > 0)),
        "kills" => random::kills(rng, size),
        "model" => random::sequences(rng, size),
        "power" => random::power_cuts(rng, size),
        "reboot" => random::reboot(rng, size),
        "soak" => soak::run(size, size >= 1000),
        _ => return usage(),
    };
    println!("{part}: {figures}");
    ExitCode::SUCCESS
}

fn usage() -> ExitCode {
    eprintln!("usage: campaign crashes|kills|model|power|reboot|soak SEED SIZE");
    ExitCode::from(2)
}
