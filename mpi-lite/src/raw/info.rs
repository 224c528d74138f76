//! Hints, as keys and values.

/// Keys with their values, in the order in which they were first set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info(Vec<(String, String)>);

impl Info {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.position(key).map(|at| self.0[at].1.as_str())
    }

    /// Adds `key`, or changes its value.
    pub fn set(&mut self, key: &str, value: impl ToString) {
        match self.position(key) {
            Some(at) => self.0[at].1 = value.to_string(),
            None => self.0.push((key.to_owned(), value.to_string())),
        }
    }

    /// Removes `key`, and gives its value.
    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.position(key).map(|at| self.0.remove(at).1)
    }

    /// The keys in order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_str())
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.keys().position(|known| known == key)
    }
}
