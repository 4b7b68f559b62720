//! Enums that operators read and type as words.

/// An enum whose variants each have one spelling in configs, the journal and output. It derives strum's
/// `IntoStaticStr` and `VariantArray`.
pub trait Worded: Copy + Into<&'static str> + strum::VariantArray {
    fn word(self) -> &'static str {
        self.into()
    }

    /// Ignores letter case and outer spaces. The error lists the choices.
    fn from_word(text: &str) -> Result<Self, String> {
        if let Some(choice) = Self::VARIANTS.iter().find(|choice| choice.word().eq_ignore_ascii_case(text.trim())) {
            return Ok(*choice);
        }
        let choices: Vec<_> = Self::VARIANTS.iter().map(|choice| choice.word()).collect();
        Err(format!("must be one of {}", choices.join(", ")))
    }
}

impl<T: Copy + Into<&'static str> + strum::VariantArray> Worded for T {}
