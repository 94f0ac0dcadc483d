//! x
#[derive(Clone, clap::ValueEnum)]
pub enum Group {
    A,
}
pub fn run(_: &[Group]) -> anyhow::Result<()> {
    Ok(())
}
