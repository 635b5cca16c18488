//! Removes the checkout's location from the values in a cache key, so that checkouts share entries.

/// The absolute paths of the checkout: its root and, for a scratch checkout, also the user's root.
pub struct CheckoutRoots(pub Vec<String>);

impl CheckoutRoots {
    /// Like [`Self::replace_roots`], but keeps the user's root in a scratch checkout.
    pub fn replace_own_root(&self, value: &[u8]) -> Vec<u8> {
        CheckoutRoots(self.0.iter().take(1).cloned().collect()).replace_roots(value)
    }

    /// Replaces each root in `value` with a NUL byte, which no argument or variable can contain. A
    /// root matches only up to a component boundary: `/a` does not match in `/a2`.
    pub fn replace_roots(&self, value: &[u8]) -> Vec<u8> {
        let is_at_boundary =
            |suffix: &&[u8]| matches!(suffix.first(), None | Some(b'/' | b':' | b'"' | b'\''));
        let mut replaced = Vec::with_capacity(value.len());
        let mut rest = value;
        while let Some((&first, after_first)) = rest.split_first() {
            let mut roots = self.0.iter().filter(|root| first == b'/' && root.len() > 1);
            let after_root =
                roots.find_map(|root| rest.strip_prefix(root.as_bytes()).filter(is_at_boundary));
            let (byte, suffix) = match after_root {
                Some(suffix) => (0, suffix),
                None => (first, after_first),
            };
            replaced.push(byte);
            rest = suffix;
        }
        replaced
    }
}
