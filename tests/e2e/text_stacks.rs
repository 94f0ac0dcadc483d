//! Stacks as text, as other tools write them.
