//! The events that operators go by.
