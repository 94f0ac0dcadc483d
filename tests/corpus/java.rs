//! Public ART method traces and flight recordings.
