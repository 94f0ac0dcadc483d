//! `heap`: records allocations with a preloaded library, or on Android with heapprofd.

mod heapprofd;
mod preload;

use heapprofd::Heapprofd;
use preload::Preload;
use tracehost_sdk::{Check, Collector, Doctor, Result, target};

#[derive(serde::Deserialize, Default)]
#[serde(default, rename_all = "kebab-case")]
struct Options {
    exact: bool,
    interval: Option<u64>,
    mmap: bool,
    app: Option<String>,
    launch: Option<String>,
    java: bool,
    pid: Vec<u64>,
    process: Vec<String>,
}

enum Heap {
    Preload(Preload),
    Heapprofd(Heapprofd),
}
tracehost_sdk::plugin!(Heap: collector, doctor);

impl Collector for Heap {
    type Options = Options;

    fn prepare(options: Options) -> Result<Self> {
        if target::property("android").is_some() {
            Heapprofd::prepare(&options).map(Self::Heapprofd)
        } else {
            heapprofd::refuse_its_options(&options)?;
            Preload::prepare(&options).map(Self::Preload)
        }
    }

    fn start(&mut self) -> Result {
        match self {
            Self::Preload(preload) => preload.start(),
            Self::Heapprofd(heapprofd) => heapprofd.start(),
        }
    }

    fn stop(&mut self) -> Result {
        match self {
            Self::Preload(preload) => preload.stop(),
            Self::Heapprofd(heapprofd) => heapprofd.stop(),
        }
    }

    fn fetch(&mut self) -> Result {
        match self {
            Self::Preload(_) => Ok(()),
            Self::Heapprofd(heapprofd) => heapprofd.fetch(),
        }
    }
}

impl Doctor for Heap {
    fn examine() -> Result<Vec<Check>> {
        if target::property("android").is_some() { heapprofd::examine() } else { Ok(Vec::new()) }
    }
}
