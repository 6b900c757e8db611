//! Random actions of several callers: undisturbed, under kills, and under power cuts.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use fastrand::Rng;
use leasehold_tests::{Host, LoopDisk};

use crate::lane::Lane;
use crate::world::{TRIED, World};

/// Workspaces that are at work at once.
const LANES: usize = 3;
/// After so many sequences or kills a new state root is begun, which keeps each one's cost level.
const BATCH: usize = 250;

/// Each sequence goes on from where the one before left its workspace.
pub fn sequences(rng: &mut Rng, count: usize) -> String {
    let mut actions = 0;
    for batch in batches(count) {
        let host = Host::default();
        let (world, mut lanes) = with_lanes(&host, false);
        side_by_side(
            rng,
            &mut lanes,
            || (),
            |rng, lane, number| {
                for _ in (number..batch).step_by(LANES) {
                    for _ in 0..rng.u8(2..=8) {
                        assert!(lane.step(&world, rng).is_ok());
                    }
                    lane.check_files(&world);
                }
            },
        );
        world.finish();
        actions += lanes.iter().map(|lane| lane.count).sum::<u32>();
    }
    let cases = TRIED.lock().expect("a lock").len();
    format!("{count} sequences, {actions} actions, {cases} cases of action, stage and answer")
}

pub fn kills(rng: &mut Rng, count: usize) -> String {
    let mut actions = 0;
    for batch in batches(count) {
        let host = Host::default();
        let (world, mut lanes) = with_lanes(&host, true);
        for number in 0..batch {
            let supervisor = world.supervisor();
            until_down(rng, &world, &mut lanes, || world.kill(supervisor));
            world.restart(supervisor);
            side_by_side(rng, &mut lanes, || (), |_, lane, _| lane.recover(&world));
            if number % 25 == 0 {
                world.check_root();
            }
        }
        world.finish();
        actions += lanes.iter().map(|lane| lane.count).sum::<u32>();
    }
    format!("{count} kills, among {actions} actions")
}

/// On a loop disk, which the sources are not on.
pub fn power_cuts(rng: &mut Rng, count: usize) -> String {
    let disk = LoopDisk::new(&LoopDisk::usual_kind(), 2048);
    let (world, mut lanes) = with_lanes(&disk, false);
    lanes.iter_mut().for_each(|lane| lane.loses_power = true);
    for _ in 0..count {
        let supervisor = world.supervisor();
        until_down(rng, &world, &mut lanes, || {
            world.doom();
            disk.cut_the_power();
            world.kill(supervisor);
        });
        disk.mount_again();
        world.restart(supervisor);
        side_by_side(rng, &mut lanes, || (), |_, lane, _| lane.recover(&world));
        world.check_root();
    }
    world.finish();
    let actions: u32 = lanes.iter().map(|lane| lane.count).sum();
    format!("{count} cuts on {}, among {actions} actions", disk.kind)
}

/// One boot of the machine in tests/machine: checks what the last one left, and unless no `cuts`
/// are left, works until the machine stops dead.
pub fn reboot(rng: &mut Rng, cuts: usize) -> String {
    let (diary, folder) = (Path::new("/shared/lane.json"), Path::new("/var/tmp/campaign"));
    assert!(
        Path::new("/shared/script").exists(),
        "this stops the machine: use `tests/campaign kernel`"
    );
    fs::create_dir_all(folder).expect("a folder");
    let host = Host::at(folder.into());
    // The source is on this disk too, and its locks are its own keeper's business.
    host.shell(
        "find . -path './w-bare/*' '(' -name '*.lock' -o -name 'tmp_*' ')' -prune -exec rm -r {} +",
    );
    let mut world = World::new(&host);
    let mut lane = match fs::read(diary) {
        Ok(kept) => serde_json::from_slice(&kept).expect("a lane"),
        Err(_) => Lane::registered(&world, "w", false),
    };
    (lane.loses_power, world.diary) = (true, Some(diary.into()));
    lane.recover(&world);
    world.check_root();
    if cuts == 0 {
        world.finish();
        return format!("{} actions", lane.count);
    }
    host.shell("sync");
    world.remember(&lane);
    let delay = Duration::from_millis(rng.u64(2000..20_000));
    thread::spawn(move || {
        thread::sleep(delay);
        fs::write("/proc/sysrq-trigger", "b").expect("a reset");
    });
    loop {
        assert!(lane.step(&world, rng).is_ok());
    }
}

fn batches(count: usize) -> impl Iterator<Item = usize> {
    (0..count).step_by(BATCH).map(move |done| {
        eprintln!("  {done} of {count}");
        BATCH.min(count - done)
    })
}

/// With `checkout`, the first has a second repository, which is one.
fn with_lanes(host: &Host, checkout: bool) -> (World<'_>, Vec<Lane>) {
    let world = World::new(host);
    let lanes = (0..LANES)
        .map(|n| Lane::registered(&world, &format!("w{n}"), checkout && n == 0))
        .collect();
    (world, lanes)
}

/// Has every lane work, and calls `stop` at a random moment. That is measured in calls, so that
/// about as much is done on any machine.
fn until_down(rng: &mut Rng, world: &World, lanes: &mut [Lane], stop: impl FnOnce()) {
    let start = Instant::now();
    assert!(lanes[0].status(world).is_ok());
    let delay = start.elapsed().min(Duration::from_millis(30)).mul_f64(rng.f64() * 80.0);
    let stop = || {
        thread::sleep(delay);
        stop();
    };
    side_by_side(rng, lanes, stop, |rng, lane, _| while lane.step(world, rng).is_ok() {});
}

fn side_by_side(
    rng: &mut Rng,
    lanes: &mut [Lane],
    meanwhile: impl FnOnce(),
    work: impl Fn(&mut Rng, &mut Lane, usize) + Sync,
) {
    thread::scope(|scope| {
        for (number, lane) in lanes.iter_mut().enumerate() {
            let (mut rng, work) = (rng.fork(), &work);
            scope.spawn(move || work(&mut rng, lane, number));
        }
        meanwhile();
    });
}
