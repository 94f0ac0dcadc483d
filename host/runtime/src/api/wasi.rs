//! A WASI with no files, network or environment, for components whose toolchain insists on one.

use super::{State, shortened};
use wasmtime::{Result, bail, component::Linker};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView, p2::pipe::MemoryOutputPipe};

pub(super) struct Wasi {
    context: WasiCtx,
    stderr: MemoryOutputPipe,
}

impl Wasi {
    fn new() -> Self {
        let stderr = MemoryOutputPipe::new(1 << 20);
        let context = WasiCtx::builder()
            .stderr(stderr.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        Self { context, stderr }
    }

    /// Where a language's runtime prints its panic or its exception.
    pub fn stderr_text(&self) -> Option<String> {
        Some(shortened(String::from_utf8_lossy(&self.stderr.contents()).trim()).to_string())
            .filter(|text| !text.is_empty())
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi.get_or_insert_with(Wasi::new).context, table: &mut self.table }
    }
}

pub(super) fn link(linker: &mut Linker<State>, component: &wasmtime::component::Component) -> Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    // Waiting inside WASI could not be interrupted, so a plugin has to wait with `context.sleep`. A definition
    // under the very name that the component imports comes before the one that is merely compatible.
    linker.allow_shadowing(true);
    let imports = component.component_type();
    for (name, _) in
        imports.imports(component.engine()).filter(|(name, _)| name.starts_with("wasi:clocks/monotonic-clock@"))
    {
        let mut clock = linker.instance(name)?;
        let start = std::time::Instant::now();
        clock.func_wrap("now", move |_, (): ()| Ok((start.elapsed().as_nanos() as u64,)))?;
        clock.func_wrap("resolution", |_, (): ()| Ok((1u64,)))?;
        for function in ["subscribe-instant", "subscribe-duration"] {
            clock.func_new(function, |_, _, _, _| bail!("it tried to wait through WASI; use `context.sleep`"))?;
        }
    }
    Ok(())
}
