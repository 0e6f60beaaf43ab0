//! Passes over seeds, so that more of a campaign's time goes to the styles of plan that reach rare states.

use std::collections::BTreeMap;

use highwater_nemesis::Style;

/// No style gets less than this share of its seeds: a defect need not lie in a rare state.
const LEAST_SHARE: f64 = 0.3;
/// How much the latest run of a style counts against all before it.
const LATEST_WEIGHT: f64 = 0.1;

#[derive(Default)]
pub struct Steering {
    /// How many runs have reached each state.
    visits: BTreeMap<u32, u64>,
    styles: BTreeMap<Style, Standing>,
}

#[derive(Default)]
struct Standing {
    rarity: f64,
    milliseconds: f64,
    /// Each seed adds the style's share, and a run takes 1.
    credit: f64,
}

impl Standing {
    fn rate(&self) -> f64 {
        self.rarity / self.milliseconds.max(f64::MIN_POSITIVE)
    }
}

impl Steering {
    pub fn learn(&mut self, style: Style, states: &[u32], milliseconds: u64) {
        let visit = |state: &u32| {
            let visits = self.visits.entry(*state).or_default();
            *visits += 1;
            1.0 / *visits as f64
        };
        let rarity: f64 = states.iter().map(visit).sum();
        let standing = self.styles.entry(style).or_default();
        standing.rarity += LATEST_WEIGHT * (rarity - standing.rarity);
        standing.milliseconds += LATEST_WEIGHT * (milliseconds.max(1) as f64 - standing.milliseconds);
    }

    /// Whether to run the next seed of this style.
    pub fn takes(&mut self, style: Style) -> bool {
        let best = self.styles.values().map(Standing::rate).fold(0.0, f64::max);
        let Some(standing) = self.styles.get_mut(&style).filter(|_| best > 0.0) else { return true };
        standing.credit += (standing.rate() / best).max(LEAST_SHARE);
        let is_due = standing.credit >= 1.0;
        standing.credit -= f64::from(u8::from(is_due));
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken_of_100(steering: &mut Steering, style: Style) -> usize {
        (0..100).filter(|_| steering.takes(style)).count()
    }

    #[test]
    fn a_style_that_repeats_itself_gets_fewer_seeds_but_never_none() {
        let mut steering = Steering::default();
        for run in 1..=50 {
            steering.learn(Style::Sweeps, &[0], 100);
            steering.learn(Style::Descent, &[run], 100);
            steering.learn(Style::Rejoin, &[100 + run], 200);
        }
        assert_eq!(taken_of_100(&mut steering, Style::Descent), 100);
        assert!((49..=50).contains(&taken_of_100(&mut steering, Style::Rejoin)));
        assert!((29..=30).contains(&taken_of_100(&mut steering, Style::Sweeps)));
        assert_eq!(taken_of_100(&mut steering, Style::Blackout), 100, "it has not been tried");
    }

    #[test]
    fn no_seed_is_passed_over_if_no_run_reaches_a_state() {
        let mut steering = Steering::default();
        steering.learn(Style::Sweeps, &[], 100);
        assert_eq!(taken_of_100(&mut steering, Style::Sweeps), 100);
    }
}
