//! The Gaussian prior on one term's coefficients, and its update by the evidence.

/// The decay that is expected before any data are seen. A cubic smoothing spline has 4, and a random
/// walk 2.
const USUAL_DECAY: f64 = 2.5;
/// The precision of that expectation. More steadies small fits, and less lets each term adapt.
const DECAY_PRECISION: f64 = 0.3;

/// The coefficient of the product of frequencies `i` and `j` has the variance
/// `amplitude · i^−decay[0] · j^−decay[1]`. A curve has `j = 1`.
#[derive(Debug, Clone, Copy)]
pub struct Prior {
    pub amplitude: f64,
    pub decay: [f64; 2],
}

/// What the posterior says of one coefficient.
pub struct Estimate {
    /// The logarithms of its two frequencies.
    pub roughness: [f64; 2],
    pub mean: f64,
    /// One less the ratio of its posterior to its prior variance: the degrees of freedom it uses.
    pub freedom: f64,
}

impl Prior {
    pub fn usual(amplitude: f64) -> Self {
        Self { amplitude, decay: [USUAL_DECAY; 2] }
    }

    pub fn variance(&self, roughness: [f64; 2]) -> f64 {
        self.amplitude * (-self.decay[0] * roughness[0] - self.decay[1] * roughness[1]).exp()
    }

    /// Raises `−Σ (freedom · ln variance + mean² / variance) / 2`, whose gradient is that of the log
    /// evidence. For the amplitude this is the update of MacKay (1992). Each decay takes a Newton
    /// step, and is drawn towards the usual one.
    pub fn update(&mut self, estimates: &[Estimate]) {
        let freedom: f64 = estimates.iter().map(|own| own.freedom).sum();
        let energy =
            |prior: &Self, own: &Estimate| own.mean.powi(2) / prior.variance(own.roughness);
        for side in 0..2 {
            let (mut moments, mut expected) = ([f64::MIN_POSITIVE, 0.0, 0.0], 0.0);
            for own in estimates {
                let (energy, roughness) = (energy(self, own), own.roughness[side]);
                moments[0] += energy;
                moments[1] += energy * roughness;
                moments[2] += energy * roughness * roughness;
                expected += own.freedom * roughness;
            }
            let mean = moments[1] / moments[0];
            let slope = (expected - freedom * mean) / 2.0
                - DECAY_PRECISION * (self.decay[side] - USUAL_DECAY);
            let curvature =
                freedom * (moments[2] / moments[0] - mean * mean) / 2.0 + DECAY_PRECISION;
            self.decay[side] =
                (self.decay[side] + (slope / curvature).clamp(-1.0, 1.0)).clamp(0.0, 8.0);
        }
        let total: f64 = estimates.iter().map(|own| energy(self, own)).sum();
        self.amplitude *= (total / freedom.max(f64::MIN_POSITIVE)).clamp(1e-3, 1e3);
    }
}
