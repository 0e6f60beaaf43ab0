//! How brokers are spread over zones.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::declared::Declared;
use crate::{Options, Platform};

const RACK: &str = "broker.rack";
const MAX_ZONES: u32 = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Zones {
    /// How many brokers each has, where that is known.
    sizes: Vec<u32>,
    pub source: String,
}

impl Zones {
    /// Assumes that each zone has enough brokers.
    pub fn even(count: u32, source: &str) -> Self {
        Self { sizes: vec![u32::MAX; count as usize], source: source.to_owned() }
    }

    pub fn count(&self) -> u32 {
        self.sizes.len() as u32
    }

    /// The most replicas of a partition that share a zone, given that Kafka assigns them to the zones in turn.
    pub fn most_replicas_in_one(&self, replicas: u32) -> u32 {
        let placed = |most: u32| self.sizes.iter().map(|size| most.min(*size)).sum::<u32>();
        (1..replicas).find(|most| placed(*most) >= replicas).unwrap_or(replicas)
    }
}

pub fn find(declared: &Declared, options: &Options, warnings: &mut Vec<String>) -> Result<Option<Zones>> {
    if let Some(count) = options.zones {
        ensure!((1..=MAX_ZONES).contains(&count), "--zones must be from 1 to {MAX_ZONES}, not {count}");
        return Ok(Some(Zones::even(count, "--zones")));
    }
    if let Some((count, place)) = &declared.zones {
        return Ok(Some(Zones::even(*count, &place.to_string())));
    }
    if options.platform == Some(Platform::Msk) {
        return Ok(Some(Zones::even(3, "assumed for Amazon MSK; override with --zones 2")));
    }
    let racks = declared.on_brokers(RACK);
    let Some(first) =
        racks.iter().flatten().next().map(|entry| &entry.place).or(declared.rack_aware.as_ref())
    else {
        return Ok(None);
    };
    let mut sizes = BTreeMap::<&str, u32>::new();
    for rack in
        racks.iter().flatten().filter(|rack| !rack.value.contains(['$', '{', '<']) && !rack.value.is_empty())
    {
        *sizes.entry(&rack.value).or_default() += 1;
    }
    // One broker's file says nothing about where the others are.
    let is_whole = racks.len() > 1 || declared.broker_count.as_ref().is_some_and(|(count, _)| *count == 1);
    if !is_whole || sizes.values().sum::<u32>() as usize != racks.len() {
        warnings.push(format!(
            "{first}: the files do not give the zone of every broker; --zones N tests the loss of one"
        ));
        return Ok(None);
    }
    // If the files cover only some brokers, each zone may have more.
    let size = |count: &u32| if declared.broker_count.is_some() { *count } else { u32::MAX };
    Ok(Some(Zones { sizes: sizes.values().map(size).collect(), source: first.to_string() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_pile_up_where_zones_are_few_or_small() {
        let most = |sizes: &[u32], replicas| {
            Zones { sizes: sizes.to_vec(), source: String::new() }.most_replicas_in_one(replicas)
        };
        assert_eq!(
            [most(&[1, 1, 1], 3), most(&[9, 9], 3), most(&[3], 3), most(&[3, 1], 4), most(&[2, 2], 1)],
            [1, 2, 3, 3, 1]
        );
    }
}
