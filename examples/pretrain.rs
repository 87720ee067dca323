//! Makes the weights that deepar ships with, from simulated series alone, on a GPU if there is one.
//!
//!     cargo run --release --example pretrain [FOLDER [SHARE]]
//!
//! The folder is `weights` by default, from which the next build takes them. A share below 1 makes
//! fewer updates. A run that was stopped goes on from the checkpoints in the folder.

use std::error::Error;
use std::path::PathBuf;
use std::time::Instant;

use deepar::{Ctx, Device};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let folder = PathBuf::from(arguments.next().unwrap_or("weights".to_owned()));
    let share = arguments.next().map_or(Ok(1.0), |text| text.parse())?;
    let (device, started) = (Device::select(&Ctx::Auto, 0)?, Instant::now());
    println!("on {device}, because {}", device.reason());
    std::fs::create_dir_all(&folder)?;
    deepar::internals::pretrain(&folder, &device, share, |name, [done, all], loss| {
        println!("{name}: {done} of {all} updates, loss {loss:.4}, {:.0?}", started.elapsed());
    })?;
    Ok(())
}
