//! An access setting that the worker cannot evaluate. It lets nobody in.

#[derive(Clone, Debug)]
pub struct Unknown {
    /// Its place in the config.
    pub source: String,
    /// Why, and what to do.
    pub advice: &'static str,
}

impl Unknown {
    pub fn refusal(&self) -> String {
        format!("cannot evaluate {}, {}", self.source, self.advice)
    }
}
