//! Choosing a grid's shape.

use muster_engine::{Error, ErrorClass, Result};

/// Replaces the zeros in `lens` so that the product is `ranks`. The new values do not increase,
/// and the largest is as close to the smallest as it can be. Among such shapes, the one with the
/// longest short sides wins.
pub fn balance_dimensions(ranks: u32, lens: &mut [u32]) -> Result<()> {
    let fixed =
        lens.iter().filter(|&&len| len > 0).fold(1, |product, &len| len.saturating_mul(product));
    let free = lens.iter().filter(|&&len| len == 0).count();
    if ranks == 0 || !ranks.is_multiple_of(fixed) || (free == 0 && fixed != ranks) {
        let message = format!("no grid of {ranks} ranks has the dimensions {lens:?}");
        return Err(Error::new(ErrorClass::Dims, message));
    }
    let mut search =
        Search { divisors: divisors(ranks / fixed), free, chosen: Vec::new(), best: None };
    search.extend(ranks / fixed);
    let mut factors = search.best.map(|(_, factors)| factors).unwrap_or_default().into_iter();
    for len in lens.iter_mut().filter(|len| **len == 0) {
        *len = factors.next().unwrap_or(1);
    }
    Ok(())
}

/// Those above 1, ascending.
fn divisors(number: u32) -> Vec<u32> {
    let small = (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor));
    let mut all: Vec<_> = small
        .flat_map(|divisor| [divisor, number / divisor])
        .filter(|&divisor| divisor > 1)
        .collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// Visits factorisations with the factors descending, the most even first.
struct Search {
    divisors: Vec<u32>,
    free: usize,
    chosen: Vec<u32>,
    /// The smallest spread so far, and its factors above 1.
    best: Option<(u32, Vec<u32>)>,
}

impl Search {
    fn may_improve(&self, largest: u32, smallest: u32) -> bool {
        self.best.as_ref().is_none_or(|(spread, _)| largest - smallest <= *spread)
    }

    /// Keeps the chosen factors if they are the best so far.
    fn consider(&mut self, spread: u32) {
        let is_better = self.best.as_ref().is_none_or(|(least, factors)| {
            // Fewer factors leave more sides of 1.
            let order = least.cmp(&spread).then(self.chosen.len().cmp(&factors.len()));
            order.then_with(|| self.chosen.iter().rev().cmp(factors.iter().rev())).is_gt()
        });
        if is_better {
            self.best = Some((spread, self.chosen.clone()));
        }
    }

    fn extend(&mut self, rest: u32) {
        let slots = self.free - self.chosen.len();
        let (largest, last) = (self.chosen.first().copied(), self.chosen.last().copied());
        if rest == 1 {
            let (largest, smallest) =
                (largest.unwrap_or(1), last.filter(|_| slots == 0).unwrap_or(1));
            return self.consider(largest - smallest);
        }
        for index in 0..self.divisors.len() {
            let factor = self.divisors[index];
            if factor > last.unwrap_or(rest).min(rest) {
                break;
            }
            let enough = factor.saturating_pow(slots.min(32) as u32) >= rest;
            let smallest_at_best = if slots > 1 { factor.min(rest / factor) } else { factor };
            if enough
                && rest.is_multiple_of(factor)
                && self.may_improve(largest.unwrap_or(factor), smallest_at_best)
            {
                self.chosen.push(factor);
                self.extend(rest / factor);
                self.chosen.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn balanced<const N: usize>(ranks: u32, mut lens: [u32; N]) -> Option<[u32; N]> {
        balance_dimensions(ranks, &mut lens).ok().map(|()| lens)
    }

    #[test]
    fn known_shapes() {
        assert_eq!(balanced(6, [0, 3, 0]), Some([2, 3, 1]));
        assert_eq!(balanced(7, [0, 0]), Some([7, 1]));
        assert_eq!(balanced(72, [0, 0]), Some([9, 8]));
        assert_eq!(balanced(5040, [0; 3]), Some([21, 16, 15]));
        assert_eq!(balanced(134_064, [0; 5]), Some([19, 14, 9, 8, 7]));
        assert_eq!(balanced(1, []), Some([]));
        assert_eq!(balanced(i32::MAX as u32, [0; 3]), Some([i32::MAX as u32, 1, 1]));
        assert_eq!(balanced(2_095_133_040, [0; 40]).map(|lens| lens[0]), Some(19));
        assert_eq!(balanced(7, [0, 3, 0]), None);
        assert_eq!(balanced(8, [2, 2]), None);
    }

    #[test]
    fn no_three_factors_are_closer() {
        for ranks in 1..600 {
            let [a, b, c] = balanced(ranks, [0; 3]).unwrap();
            assert!(a * b * c == ranks && a >= b && b >= c);
            let pairs = (1..=ranks).flat_map(|c| (c..=ranks / c).map(move |b| (b, c)));
            let spreads = pairs.filter(|(b, c)| ranks % (b * c) == 0 && ranks / (b * c) >= *b);
            assert_eq!(spreads.map(|(b, c)| ranks / (b * c) - c).min(), Some(a - c));
        }
    }
}
