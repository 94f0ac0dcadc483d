//! ART method traces, against the trace processor.
