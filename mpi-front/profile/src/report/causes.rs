//! Says why time was spent in MPI: who waited for whom, and where moving data was slow.

use std::collections::BTreeMap;

use itertools::Itertools;
use miniserde::Serialize;

use super::chains::{Chains, Link};
use super::figures::{Site, SiteNumbers, is_short_of_cores, seconds};
use super::{Records, words};
use crate::clock::Nanos;
use crate::record::UNKNOWN;

const MOST_CAUSES: usize = 32;
/// A cause takes this share of the job's time, unless it is the first.
const LEAST_SHARE: f64 = 0.001;
/// A late rank is named by itself if it is behind this share of a site's waiting, or stands out.
const OWN_SHARE: f64 = 0.4;
const OUTLIER: f64 = 4.0;
/// Beside the rank that has waited the longest, one that has waited this part of it is left out.
const MINOR_PART: Nanos = 10;
/// A shorter call that moves data is taken to cost by its count, not by its bytes.
const SMALL_BYTES: u64 = 1000;

#[derive(Serialize)]
pub struct Cause {
    pub text: String,
    kind: Kind,
    /// Where the time was spent.
    pub site: u32,
    pub time: f64,
    /// Who waited, and for whom.
    pub ranks: Vec<u32>,
    pub late_ranks: Vec<u32>,
    /// The call to which they most often came late.
    pub late_site: Option<u32>,
}

#[derive(Serialize)]
enum Kind {
    #[serde(rename = "waiting")]
    Waiting,
    #[serde(rename = "transfer")]
    Transfer,
}

/// One rank's delay, traced back.
struct Blame {
    rank: u32,
    origin: u32,
    late_site: Option<u32>,
    time: Nanos,
    is_indirect: bool,
}

/// The costliest comes first. `total` is all ranks' time.
pub fn find(records: &Records, sites: &[Site], numbers: &SiteNumbers, total: f64) -> Vec<Cause> {
    let number = |rank, site: u32| numbers.get(&rank)?.get(site as usize).copied();
    let links = records.iter().flat_map(|(&rank, record)| {
        record
            .delays
            .iter()
            .filter_map(move |delay| Some(Link { rank, site: number(rank, delay.site)?, delay }))
    });
    let mut chains = Chains::new(links.clone());
    let blames = links.map(|link @ Link { rank, site, delay }| {
        let origin =
            chains.origin(link).filter(|&origin| origin != rank).unwrap_or(delay.late_rank);
        let is_indirect = origin != delay.late_rank;
        let late_site = number(origin, delay.late_site).filter(|_| !is_indirect);
        (site, Blame { rank, origin, late_site, time: delay.time, is_indirect })
    });
    let mut by_site = blames.into_group_map();
    let (mut causes, is_short_of_cores) = (Vec::new(), is_short_of_cores(records));
    for (number, site) in (0..).zip(sites) {
        let blames = by_site.remove(&number).unwrap_or_default();
        let polling = site.waiting - seconds(blames.iter().map(|blame| blame.time).sum());
        causes.extend(groups(blames).iter().map(|group| waiting(number, sites, group)));
        causes.extend([polled(number, site, polling), transfer(number, site, is_short_of_cores)]);
    }
    causes.sort_by(|one, other| other.time.total_cmp(&one.time));
    let count = causes.iter().filter(|cause| cause.time >= total * LEAST_SHARE).count();
    causes.truncate(count.clamp(1, MOST_CAUSES));
    causes
}

/// A group for each rank that is late far more than others, and one for the rest.
fn groups(blames: Vec<Blame>) -> Vec<Vec<Blame>> {
    let by_origin = sums(&blames, |blame| blame.origin);
    let total = by_origin.values().sum::<Nanos>() as f64;
    let least = total * OWN_SHARE.min((OUTLIER / by_origin.len() as f64).max(0.1));
    let group = |blame: &Blame| {
        let has_own = blame.origin == UNKNOWN || by_origin[&blame.origin] as f64 >= least;
        has_own.then_some(blame.origin)
    };
    let groups = blames.into_iter().into_group_map_by(group).into_iter();
    groups.sorted_by_key(|&(origin, _)| origin).map(|(_, group)| group).collect()
}

fn sums<K: Ord>(blames: &[Blame], key: impl Fn(&Blame) -> K) -> BTreeMap<K, Nanos> {
    let mut sums = BTreeMap::new();
    blames.iter().for_each(|blame| *sums.entry(key(blame)).or_default() += blame.time);
    sums
}

fn without_minor(mut sums: BTreeMap<u32, Nanos>) -> BTreeMap<u32, Nanos> {
    let most = sums.values().copied().max().unwrap_or(0);
    sums.retain(|_, time| *time >= most / MINOR_PART);
    sums
}

fn waiting(site: u32, sites: &[Site], blames: &[Blame]) -> Cause {
    let waits = without_minor(sums(blames, |blame| blame.rank));
    let origins = without_minor(sums(blames, |blame| blame.origin));
    let ranks: Vec<_> = waits.keys().copied().collect();
    let late_ranks: Vec<_> = origins.keys().copied().filter(|&rank| rank != UNKNOWN).collect();
    let time = waits.values().sum::<Nanos>();
    let late_sites = sums(blames, |blame| blame.late_site).into_iter().filter(|it| it.0.is_some());
    let late_site = late_sites.max_by_key(|&(_, time)| time).and_then(|(site, _)| site);

    let (least, most) = waits.values().copied().minmax().into_option().unwrap_or_default();
    let how_long = match most > least + least / 2 {
        true => format!("{} to {}", words::seconds(seconds(least)), words::seconds(seconds(most))),
        false => words::seconds(seconds(time / ranks.len() as u64)),
    };
    let whom = match &late_ranks[..] {
        [] => "a rank that never came".into(),
        [_] => words::ranks(&late_ranks),
        _ if late_ranks == ranks => "each other".into(),
        _ => format!("{} in turn", words::ranks(&late_ranks)),
    };
    let label = sites[site as usize].label();
    let mut text = format!("{} waited {how_long} for {whom} in {label}", words::ranks(&ranks));
    if let [late] = late_ranks[..] {
        if let Some(other) = late_site.filter(|&late_site| late_site != site) {
            text += &format!("; rank {late} came late to {}", sites[other as usize].label());
        }
        if sums(blames, |blame| blame.is_indirect)
            .get(&true)
            .is_some_and(|&it| it > time / MINOR_PART)
        {
            text += "; the delay spread from rank to rank";
        }
    }
    Cause { text, kind: Kind::Waiting, site, time: seconds(time), ranks, late_ranks, late_site }
}

impl Cause {
    fn at(site: u32, kind: Kind, time: f64, text: String) -> Self {
        Self { text, kind, site, time, ranks: Vec::new(), late_ranks: Vec::new(), late_site: None }
    }
}

fn spent(site: &Site, time: f64) -> String {
    let each = if site.ranks == 1 { "" } else { " each" };
    let time = words::seconds(time / f64::from(site.ranks));
    format!("{} spent {time}{each}", words::counted(site.ranks.into(), "rank"))
}

/// Waiting that no late rank accounts for.
fn polled(number: u32, site: &Site, time: f64) -> Cause {
    let text = format!("{} polling in {}", spent(site, time), site.label());
    Cause::at(number, Kind::Waiting, time, text)
}

fn transfer(number: u32, site: &Site, is_short_of_cores: bool) -> Cause {
    let (spent, label, size) =
        (spent(site, site.transfer), site.label(), site.bytes / site.calls.max(1));
    let (calls, each) = (words::counted(site.calls, "call"), words::bytes(size));
    let text = match size {
        _ if is_short_of_cores => format!("{spent} on transfer, or without a core, in {label}"),
        0 => format!("{spent} inside {label}, not counting waiting: {calls}"),
        1..SMALL_BYTES => {
            format!("{spent} on small transfers in {label}: {calls} of {each} on average")
        }
        _ => format!("{spent} moving data in {label}: {calls} of {each} on average"),
    };
    Cause::at(number, Kind::Transfer, site.transfer, text)
}
