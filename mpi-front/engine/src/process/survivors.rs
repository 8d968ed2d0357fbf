//! The members of a group that have not died, numbered again without gaps.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Survivors {
    size: u32,
    /// In ascending order.
    dead: Vec<u32>,
}

impl Survivors {
    /// The `dead` are distinct, and below `size`.
    pub(crate) fn new(size: u32, mut dead: Vec<u32>) -> Self {
        dead.sort_unstable();
        Self { size, dead }
    }

    pub(crate) fn dead(&self) -> &[u32] {
        &self.dead
    }

    pub(crate) fn count(&self) -> u32 {
        self.size - self.dead.len() as u32
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u32> {
        (0..self.size).filter(|member| self.dead.binary_search(member).is_err())
    }

    /// How many survivors come before `member`.
    pub(crate) fn place_of(&self, member: u32) -> u32 {
        member - self.dead.partition_point(|&dead| dead < member) as u32
    }

    /// The survivor that has so many before it.
    pub(crate) fn at(&self, place: u32) -> u32 {
        self.dead.iter().fold(place, |member, &dead| member + u32::from(dead <= member))
    }
}

#[test]
fn places_skip_the_dead() {
    let survivors = Survivors::new(8, vec![4, 0, 3]);
    assert_eq!(
        Vec::from_iter((0..survivors.count()).map(|place| survivors.at(place))),
        [1, 2, 5, 6, 7]
    );
    assert_eq!([1, 5, 7].map(|member| survivors.place_of(member)), [0, 2, 4]);
}
