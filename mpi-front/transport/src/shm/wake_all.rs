//! Wakes a whole node, for an abort.

use super::Node;

impl Node {
    /// Rings every armed doorbell. A rank that arms its own later sees what was stored before this.
    #[cold]
    pub fn wake_all_ranks(&self) {
        for control_block in (0..self.layout.ranks()).map(|rank| self.layout.control_block(rank)) {
            if control_block.asleep.claim() {
                self.ring(control_block);
            }
        }
    }
}
