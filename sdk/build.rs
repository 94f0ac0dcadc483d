//! Hands the WIT to the bindings generator.

fn main() -> std::io::Result<()> {
    tracehost_wit::write_bindings_macro()
}
