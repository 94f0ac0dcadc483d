use crate::Options;
use tracehost_sdk::Result;

pub struct Preload;

impl Preload {
    pub fn prepare(_: &Options) -> Result<Self> {
        Err("this is not built yet".into())
    }

    pub fn start(&mut self) -> Result {
        Ok(())
    }

    pub fn stop(&mut self) -> Result {
        Ok(())
    }

    pub fn fetch(&mut self) -> Result {
        Ok(())
    }
}
