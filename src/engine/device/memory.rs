//! How much more memory this process may take. Only Linux says.

use std::fs::read_to_string;
use std::path::Path;

/// The number that follows `label` on its line.
fn field(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

/// In bytes, with the name of the tightest limit.
pub(crate) fn room() -> Option<(u64, &'static str)> {
    let read = |path: &str| read_to_string(path).unwrap_or_default();
    let (limits, status, machine) =
        (read("/proc/self/limits"), read("/proc/self/status"), read("/proc/meminfo"));
    let left =
        |limit: Option<u64>, used: &str| Some(limit?.saturating_sub(1024 * field(&status, used)?));
    let installed = field(&machine, "MemTotal:")
        .zip(field(&machine, "SwapTotal:"))
        .map(|(memory, swap)| 1024 * (memory + swap));
    let rooms = [
        (left(field(&limits, "Max address space"), "VmSize:"), "ulimit -v"),
        (left(field(&limits, "Max data size"), "VmData:"), "ulimit -d"),
        (left(cgroup_limit(&read("/proc/self/cgroup")), "RssAnon:"), "the container or job"),
        (left(installed, "RssAnon:"), "the machine"),
    ];
    rooms.into_iter().filter_map(|(room, name)| Some((room?, name))).min()
}

/// The least limit of this process's control group and those above it, in version 1 or 2.
fn cgroup_limit(groups: &str) -> Option<u64> {
    let limits = groups.lines().filter_map(|line| {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => return None,
        };
        let limit = |folder: &Path| {
            read_to_string(Path::new(root).join(folder).join(file)).ok()?.trim().parse().ok()
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit).min()
    });
    limits.min()
}
