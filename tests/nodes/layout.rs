//! The source keeps to its layers, and has no import cycle.
