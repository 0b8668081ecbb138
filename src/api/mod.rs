//! Every estimator behind one interface of names and plain values. Python and C both call it, so
//! they share their parameters, defaults, attributes and messages.

mod convex;
mod factor;
mod parameters;
mod routines;
mod saved;
pub mod smooth;
mod value;
pub mod worker;

use ndarray::ArrayViewMutD;
pub use parameters::Parameters;
pub use routines::{Answer, call};
pub use saved::SavedModel;
pub use value::{Record, Value};

use self::factor::Family;
use crate::convex::{Method, Search, Settings, Strengths, Structure};
use crate::data::Data;
use crate::data::survey::Survey;
use crate::factor::{Decomposition, Task};
use crate::linalg::vector::flat_mut;
use crate::model::Model;
use crate::model::any::AnyModel;
use crate::objective::loss::Loss;
use crate::runtime::control::Control;
use crate::runtime::error::{Error, Result};
use crate::runtime::warning::Warning;
use crate::selection::split::Split;

/// The one estimator that fits only the mean, and so has no `loss` or `quantile`.
const ENVELOPE: &str = "EnvelopePLSRegressor";

#[derive(Debug, Clone)]
enum Routine {
    Convex(Settings, Strengths, Method),
    Path(Settings, Vec<Strengths>, Method),
    Search(Settings, Search),
    /// The choice of an earlier search, fitted again.
    Repeat(Settings, Search, convex::Recipes),
    Factor {
        family: Family,
        fit_intercept: bool,
    },
    Smooth(crate::smooth::Settings),
}

/// An estimator whose parameters have been read.
#[derive(Debug, Clone)]
pub struct Estimator {
    /// One model is fitted for each.
    pub losses: Vec<Loss>,
    routine: Routine,
}

/// The result at one level.
#[derive(Debug, Clone)]
pub struct Fitted {
    /// For predictions.
    pub model: AnyModel,
    /// Empty if all is well.
    pub warnings: Vec<Warning>,
    /// Named as in Python: `coef_`, `intercept_` and so on.
    pub attributes: Record,
}

impl Fitted {
    /// With only the estimator's own attributes, until it is [`Self::complete`].
    fn new(model: Model, warnings: Vec<Warning>, attributes: Record) -> Self {
        Self { model: AnyModel::Linear(model), warnings, attributes }
    }

    /// Expresses the coefficients for `X` as it is stored, and adds the attributes of every model.
    fn complete(&mut self, survey: &Survey, routine: &Routine) {
        let Self { model: AnyModel::Linear(model), attributes, .. } = self else { return };
        let restore = |mut coef: ArrayViewMutD<f64>| {
            survey.restore(coef.view_mut());
            routine
                .clears_constants()
                .map_or(0.0, |has_intercept| survey.clear_constants(coef, has_intercept))
        };
        if model.centre.is_none() {
            model.coef = model.coef.as_standard_layout().into_owned();
            model.intercept += restore(model.coef.view_mut());
            if let Some((_, Value::Array(path))) =
                attributes.iter_mut().find(|(name, _)| *name == "coef_path_")
            {
                for coef in flat_mut(path).chunks_mut(model.coef.len()) {
                    restore(
                        ArrayViewMutD::from_shape(model.coef.shape(), coef).expect("a coefficient"),
                    );
                }
            }
        }
        let mut shared: Record = vec![
            ("coef_", model.uncentred_coef().into()),
            ("intercept_", model.intercept.into()),
            ("covariate_coef_", model.covariate_coef.clone().into()),
            ("symmetric_", Value::Flag(survey.symmetric)),
            ("entry_scale_", survey.scales.clone().into()),
        ];
        if let Some(centre) = &model.centre {
            shared.extend([
                ("centre_", centre.clone().into()),
                ("centred_coef_", model.coef.clone().into()),
            ]);
        }
        attributes.splice(..0, shared);
    }
}

impl Routine {
    /// Whether the user has stated the objective in the units of `X`, so that a wide diagonal must
    /// not be shrunk.
    fn penalises_raw_units(&self) -> bool {
        match self {
            Self::Convex(settings, strengths, _) => {
                !settings.standardize && strengths.fixed().is_some()
            }
            Self::Path(settings, ..) => !settings.standardize,
            _ => false,
        }
    }

    /// Whether there is an intercept, if entries that never vary are to get a coefficient of zero.
    /// At given penalties a convex fit stays the certified optimum, which may use such entries to
    /// lower the nuclear norm.
    fn clears_constants(&self) -> Option<bool> {
        match self {
            Self::Convex(_, strengths, _) if strengths.fixed().is_some() => None,
            Self::Path(..) | Self::Smooth(_) => None,
            Self::Convex(settings, ..) | Self::Search(settings, _) | Self::Repeat(settings, ..) => {
                Some(settings.fit_intercept)
            }
            &Self::Factor { fit_intercept, .. } => Some(fit_intercept),
        }
    }
}

impl Estimator {
    /// Reads the `parameters` of the estimator of this Python name, and refuses any that it lacks.
    pub fn new(name: &str, parameters: &mut Parameters) -> Result<Self> {
        let routine = match name {
            "LinearQuantileRegressor" => convex::single(Structure::Linear, parameters),
            "QuadraticRegressor" => convex::single(Structure::Quadratic, parameters),
            "SparseLowRankRegressor" => convex::single(Structure::Tensor, parameters),
            "LinearQuantileRegressorCV" => convex::searched(Structure::Linear, parameters),
            "QuadraticRegressorCV" => convex::searched(Structure::Quadratic, parameters),
            "SparseLowRankRegressorCV" => convex::searched(Structure::Tensor, parameters),
            "PartialQuantileRegressor" => factor::partial(parameters),
            ENVELOPE => factor::envelope(parameters),
            "CPRegressor" => factor::decomposed(Decomposition::Cp, parameters),
            "TuckerRegressor" => factor::decomposed(Decomposition::Tucker, parameters),
            "PCARegressor" => factor::pca(parameters),
            "SmoothInteractionRegressor" => smooth::settings(parameters).map(Routine::Smooth),
            _ => Err(Error::Invalid(format!("there is no estimator called {name:?}"))),
        }?;
        let fits_the_mean = name == ENVELOPE;
        let losses = if fits_the_mean { vec![Loss::Squared] } else { parameters.losses()? };
        if let Some(unknown) = parameters.0.keys().next() {
            return Err(Error::Invalid(format!("{name} has no parameter called {unknown:?}")));
        }
        Ok(Self { losses, routine })
    }

    /// Joins convex estimators that differ only in their penalties. At each level, `fit` then gives
    /// a result for every one of them.
    pub(crate) fn path(mut steps: Vec<Self>) -> Result<Self> {
        if steps.len() == 1 {
            return Ok(steps.remove(0));
        }
        let strengths = steps.iter().filter_map(|step| match step.routine {
            Routine::Convex(_, strengths, _) => Some(strengths),
            _ => None,
        });
        match steps.first().cloned() {
            Some(Self { losses, routine: Routine::Convex(settings, _, method) }) => {
                Ok(Self { losses, routine: Routine::Path(settings, strengths.collect(), method) })
            }
            _ => Err(Error::Invalid("a path needs at least one penalty".into())),
        }
    }

    /// Whether anything is cross-validated.
    pub fn needs_splits(&self) -> bool {
        match &self.routine {
            Routine::Convex(_, strengths, _) => strengths.fixed().is_none(),
            Routine::Path(_, strengths, _) => strengths[0].fixed().is_none(),
            Routine::Repeat(..) => false,
            Routine::Search(..) | Routine::Smooth(_) => true,
            Routine::Factor { family, .. } => family.needs_splits(),
        }
    }

    /// One result for each loss.
    pub fn fit(&self, data: &Data, splits: &[Split], control: &Control) -> Result<Vec<Fitted>> {
        if !matches!(self.routine, Routine::Factor { family: Family::Partial { .. }, .. }) {
            data.expect_local()?;
        }
        // Only square matrices can need mending. Other data get the fit's quick refusals first.
        let mut early =
            data.observations().square_size().map(|_| Survey::new(data, control)).transpose()?;
        if let Some(survey) = early.as_mut().filter(|survey| survey.reading.diagonal > 0.0)
            && self.routine.penalises_raw_units()
        {
            survey.reading.diagonal = 1.0;
        }
        let mended = early.as_ref().map(|survey| data.read_as(survey.reading));
        let mut fits = self.fit_as_read(mended.as_ref().unwrap_or(data), splits, control)?;
        let survey = early.map_or_else(|| Survey::new(data, control), Ok)?;
        fits.iter_mut().for_each(|fit| fit.complete(&survey, &self.routine));
        Ok(fits)
    }

    fn fit_as_read(&self, data: &Data, splits: &[Split], control: &Control) -> Result<Vec<Fitted>> {
        let losses = &self.losses;
        Ok(match &self.routine {
            Routine::Convex(settings, strengths, method) => {
                let fits = crate::convex::fit_with_splits(
                    data, losses, *strengths, settings, method, splits, control,
                )?;
                convex::singles(fits, data, settings)?
            }
            Routine::Path(settings, strengths, method) => {
                crate::objective::loss::ascending(losses)?;
                let path = |loss| {
                    crate::convex::path_with_splits(
                        data, loss, strengths, settings, method, splits, control,
                    )
                };
                convex::singles(control.map(losses.clone(), path)?.concat(), data, settings)?
            }
            Routine::Search(settings, search) => {
                crate::convex::cross_validate(data, losses, search, settings, splits, control)?
                    .into_iter()
                    .map(convex::selected)
                    .collect()
            }
            Routine::Repeat(settings, search, recipes) => {
                let fit = search.repeat(
                    data,
                    recipes.members.clone(),
                    recipes.shift,
                    settings,
                    control,
                )?;
                vec![convex::fitted(fit); losses.len()]
            }
            Routine::Smooth(settings) => {
                let fits = crate::smooth::fit(data, losses, settings, splits, control)?;
                fits.into_iter().map(smooth::fitted).collect()
            }
            &Routine::Factor { ref family, fit_intercept } => {
                let task = Task { data, losses, fit_intercept, splits };
                // Their searches are many short parallel steps.
                let fits = control.in_pool(|| match family {
                    Family::Partial { variant, ranks, refine } => {
                        crate::factor::partial(task, *variant, ranks, *refine, control)
                    }
                    Family::Decomposed(form, ranks, options) => {
                        crate::factor::decomposed(task, *form, ranks, options, control)
                    }
                    Family::Pca(count) => crate::factor::pca(task, *count, control),
                });
                fits?.into_iter().map(factor::fitted).collect()
            }
        })
    }
}
