//! The length of a message, which may end within an item, in basic elements and in bytes.

use super::{Datatype, Recipe};

type Measure = fn(&Datatype) -> usize;

impl Datatype {
    /// How many items a message of `bytes` holds, unless it ends within one.
    #[inline]
    pub fn count_in(&self, bytes: usize) -> Option<usize> {
        match self.size() {
            0 => (bytes == 0).then_some(0),
            size => bytes.is_multiple_of(size).then(|| bytes / size),
        }
    }

    /// How many basic elements a message of `bytes` holds, unless it ends within one. A pair is two.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.convert(bytes, Self::size, Self::elements)
    }

    /// The bytes in a message of so many basic elements, if there can be one.
    pub fn size_of_elements(&self, elements: usize) -> Option<usize> {
        self.convert(elements, Self::elements, Self::size)
    }

    fn elements(&self) -> usize {
        self.typemap().elements
    }

    /// Counts whole items, then descends into the item within which the message ends.
    fn convert(&self, mut rest: usize, from: Measure, to: Measure) -> Option<usize> {
        let (mut current, mut total) = (self, 0usize);
        while rest > 0 {
            total = total.checked_add(rest.checked_div(from(current))?.checked_mul(to(current))?)?;
            rest %= from(current);
            match current.recipe() {
                _ if rest == 0 => {}
                None => {
                    let value = current.primitive()?.pair()?.0.into();
                    return total.checked_add(to(&value)).filter(|_| rest == from(&value));
                }
                Some(Recipe::Struct { lens, items, .. }) => {
                    for (len, item) in lens.iter().zip(items) {
                        current = item;
                        let Some(after) = rest.checked_sub(len * from(item)) else { break };
                        (rest, total) = (after, total.checked_add(len * to(item))?);
                    }
                }
                Some(recipe) => current = &recipe.items()[0],
            }
        }
        Some(total)
    }
}
