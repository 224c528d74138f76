//! How a setting writes a list.

/// The items of a list with commas or spaces between them.
pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(|letter: char| letter == ',' || letter.is_whitespace()).filter(|item| !item.is_empty())
}
