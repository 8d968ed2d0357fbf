//! A host file that is accepted names hosts that are safe to hand to ssh, and means the same when
//! it is written out again.
#![no_main]

use muster_rte::launch::hosts::{Host, parse_file, parse_list};

fn line(host: &Host) -> String {
    let most = host.max_slots.map(|most| format!(" max_slots={most}")).unwrap_or_default();
    format!("{} slots={}{most}", host.name, host.slots)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    for hosts in [parse_file(text), parse_list(text)].into_iter().flatten() {
        assert!(!hosts.is_empty());
        for host in &hosts {
            assert!(host.slots >= 1 && host.max_slots.is_none_or(|most| most >= host.slots));
            assert!(!host.name.starts_with('-'));
            assert!(
                !host.name.contains(|it: char| it.is_whitespace() || "$`'\";&|<>".contains(it))
            );
        }
        let lines: Vec<_> = hosts.iter().map(line).collect();
        for separator in ["\n", " # a comment\r\n\r\n\t"] {
            assert_eq!(parse_file(&lines.join(separator)).as_ref(), Ok(&hosts));
        }
    }
});
