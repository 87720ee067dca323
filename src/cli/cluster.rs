//! The other ranks of a job that `mpirun` started.

use std::sync::{Arc, OnceLock};

use deepar::{Ctx, Device, Peers};

use super::failure::{Failure, Result};

/// Launchers give the number of ranks in one of these.
const SIZE_VARIABLES: [&str; 2] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"];

pub(super) struct Cluster {
    pub(super) peers: Arc<dyn Peers>,
    pub(super) host: String,
    /// This rank's number among those of its machine.
    local_rank: usize,
}

static CLUSTER: OnceLock<Cluster> = OnceLock::new();

pub(super) fn get() -> Option<&'static Cluster> {
    CLUSTER.get()
}

/// Whether this is the process that shows progress and writes.
pub(super) fn is_first() -> bool {
    get().is_none_or(|cluster| cluster.peers.rank() == 0)
}

/// Gives each rank of a machine a GPU of its own, unless `ctx` names particular ones.
pub(super) fn own_ctx(ctx: &Ctx) -> Ctx {
    let own_gpu = || get()?.local_rank.checked_rem(Device::gpu_count());
    match ctx {
        Ctx::Auto => own_gpu().map(Ctx::gpu_or_cpu).filter(|own| *own != Ctx::Cpu),
        Ctx::Gpu => own_gpu().map(|index| Ctx::Gpus(vec![index])),
        _ => None,
    }
    .unwrap_or_else(|| ctx.clone())
}

fn number_in(variable: &str) -> Option<usize> {
    std::env::var(variable).ok()?.parse().ok()
}

/// How many ranks a launcher started, at the least. Slurm's tasks are ranks only under PMIx.
fn launched_ranks() -> Option<usize> {
    let under_pmix = || {
        let rank = number_in("PMIX_RANK")?;
        Some(number_in("SLURM_STEP_NUM_TASKS").unwrap_or(0).max(rank.saturating_add(1)))
    };
    SIZE_VARIABLES.into_iter().find_map(number_in).or_else(under_pmix)
}

#[cfg(not(feature = "mpi"))]
pub(super) fn run_together(job: impl FnOnce() -> u8) -> Result<u8> {
    match launched_ranks() {
        Some(ranks @ 2..) => Err(Failure::input(format!(
            "mpirun started {ranks} ranks, but deepar was built without the mpi feature, so each would do \
             the whole job; build it with: cargo install --path . --locked --features mpi"
        ))),
        _ => Ok(job()),
    }
}

/// Runs `job`, which gives an exit status, as one of the ranks. If it fails, so do all of them.
#[cfg(feature = "mpi")]
pub(super) fn run_together(job: impl FnOnce() -> u8) -> Result<u8> {
    use mpi::Threading;
    use mpi::traits::Communicator;

    let Some(launched) = launched_ranks() else { return Ok(job()) };
    let started = mpi::initialize_with_threading(Threading::Serialized);
    let Some((universe, Threading::Serialized | Threading::Multiple)) = started else {
        return Err(Failure::other(
            "this MPI allows no calls from other threads; use Open MPI or MPICH",
        ));
    };
    let world = universe.world();
    if (world.size() as usize) < launched {
        return Err(Failure::input(format!(
            "the launcher started {launched} ranks, but MPI joined {} of them, so each would do the \
             whole job; start deepar with the launcher of the MPI that it was built with",
            world.size()
        )));
    }
    let cluster = Cluster {
        peers: Arc::new(world::World { rank: world.rank() as usize, size: world.size() as usize }),
        host: mpi::environment::processor_name().unwrap_or_default(),
        local_rank: world.split_shared(world.rank()).rank() as usize,
    };
    CLUSTER.get_or_init(|| cluster);
    match job() {
        0 => Ok(0),
        status => world.abort(status.into()),
    }
}

#[cfg(feature = "mpi")]
mod world {
    use mpi::collective::SystemOperation;
    use mpi::topology::SimpleCommunicator;
    use mpi::traits::{Communicator, CommunicatorCollectives, Root};

    #[derive(Debug)]
    pub(super) struct World {
        pub(super) rank: usize,
        pub(super) size: usize,
    }

    impl deepar::Peers for World {
        fn rank(&self) -> usize {
            self.rank
        }

        fn size(&self) -> usize {
            self.size
        }

        fn sum(&self, values: &mut [f32]) {
            let own = values.to_vec();
            SimpleCommunicator::world().all_reduce_into(&own[..], values, SystemOperation::sum());
        }

        fn broadcast(&self, bytes: &mut Vec<u8>) {
            let (world, mut length) = (SimpleCommunicator::world(), bytes.len() as u64);
            world.process_at_rank(0).broadcast_into(&mut length);
            bytes.resize(length as usize, 0);
            world.process_at_rank(0).broadcast_into(&mut bytes[..]);
        }
    }
}
