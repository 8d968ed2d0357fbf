//! Numbered packets, and a sink that keeps them.

use std::collections::HashMap;

use muster_transport::{Header, Peer, Sink};

pub type Packet = (Header, Vec<u8>);

/// Odd-numbered packets have a landing.
pub fn packet(number: u32, len: usize) -> Packet {
    let mut payload = vec![0; len];
    fastrand::Rng::with_seed(number.into()).fill(&mut payload);
    (Header { kind: number as u8, words: [number, len as u32, u32::MAX] }, payload)
}

#[derive(Default)]
pub struct Received {
    whole: HashMap<Peer, Vec<Packet>>,
    landing: HashMap<Peer, (Vec<u8>, usize)>,
}

impl Received {
    pub fn from(&self, peer: u32) -> &[Packet] {
        self.whole.get(&Peer(peer)).map_or(&[], Vec::as_slice)
    }
}

impl Sink for Received {
    fn packet(&mut self, from: Peer, header: Header, payload: &[u8]) {
        assert!(!self.landing.contains_key(&from), "a landing was left unfinished");
        self.whole.entry(from).or_default().push((header, payload.to_vec()));
    }

    fn landing(&mut self, from: Peer, header: Header, _: usize) -> Option<&mut [u8]> {
        let longer = header.words[1] as usize + 100;
        (header.kind % 2 == 1).then(|| {
            let (bytes, filled) = self.landing.entry(from).or_insert_with(|| (vec![0; longer], 0));
            &mut bytes[*filled..]
        })
    }

    fn landed(&mut self, from: Peer, header: Header, bytes: usize) {
        let (_, filled) = self.landing.get_mut(&from).unwrap();
        *filled += bytes;
        if *filled == header.words[1] as usize {
            let (bytes, filled) = self.landing.remove(&from).unwrap();
            self.packet(from, header, &bytes[..filled]);
        }
    }
}
