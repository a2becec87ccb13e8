//! Text for people and from them: dates, and values as they are pasted. The command shares this source.

pub(crate) mod date;
pub(crate) mod pasted;
