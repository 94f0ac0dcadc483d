//! Boxes' colours.

use crate::Node;

/// The same for one name in every graph.
fn shade(node: &Node) -> u32 {
    node.label.bytes().fold(7u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 24
}

/// A warm hue for native code, and others for the kernel's and for generated code.
pub fn colour(node: &Node) -> String {
    let shade = shade(node);
    let (hue, saturation) = match node.kind.as_str() {
        "kernel" => (165, 45),
        "jit" | "dex" => (90, 50),
        "native" => (14, 88),
        _ => (30, 8),
    };
    format!("hsl({},{saturation}%,{}%)", hue + shade, 66 + shade % 9)
}

/// Blue, for a box that mostly waits.
pub fn waiting_colour(node: &Node) -> String {
    let shade = shade(node);
    format!("hsl({},75%,{}%)", 228 + shade / 2, 76 + shade % 7)
}

/// Red for growth and blue for decline, from -1 to 1.
pub fn difference(change: f64) -> String {
    format!("hsl({},85%,{:.0}%)", if change > 0.0 { 4 } else { 215 }, 92.0 - 34.0 * change.abs())
}
