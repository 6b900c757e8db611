//! What the host must have. A supervisor does not start without all of it.

use leasehold_sandbox::{Hierarchies, MIN_LANDLOCK_ABI, landlock_abi};

use crate::error::{Code, Result};

const OLDEST_KERNEL: [u32; 2] = [6, 1];

/// Each requirement's name, and what was found.
pub fn requirements() -> [(&'static str, Result<String>); 4] {
    [("user", root()), ("kernel", kernel()), ("landlock", landlock()), ("cgroups", cgroups())]
}

fn root() -> Result<String> {
    let refusal = || Code::Denied.error("the supervisor needs root", "run this with sudo");
    rustix::process::geteuid().is_root().then(|| "root".to_owned()).ok_or_else(refusal)
}

fn kernel() -> Result<String> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let numbers: Vec<u32> = release
        .split(|c: char| !c.is_ascii_digit())
        .map_while(|number| number.parse().ok())
        .collect();
    if numbers[..] < OLDEST_KERNEL[..] {
        return Err(Code::Unsupported
            .error(format_args!("Linux {release} is too old"), "upgrade to Linux 6.1 or later"));
    }
    Ok(format!("Linux {release}"))
}

fn landlock() -> Result<String> {
    let hint = "use a kernel with CONFIG_SECURITY_LANDLOCK, and add `landlock` to its `lsm=` boot parameter";
    match landlock_abi() {
        Ok(abi) if abi >= MIN_LANDLOCK_ABI => Ok(format!("ABI {abi}")),
        Ok(abi) => {
            Err(Code::Unsupported.error(format_args!("Landlock ABI {abi} is too old"), hint))
        }
        Err(cause) => {
            Err(Code::Unsupported.error(format_args!("this kernel has no Landlock: {cause}"), hint))
        }
    }
}

fn cgroups() -> Result<String> {
    let own = Hierarchies::own().map_err(|error| {
        Code::Unsupported.error(error, "mount it: `mount -t cgroup2 none /sys/fs/cgroup`")
    })?;
    Ok(if own.is_hybrid() { "hybrid: v2 kills, v1 limits" } else { "v2" }.to_owned())
}
