//! A function as a sum of basis functions, and the design matrix that they make.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayRef1, ArrayView2, Axis, concatenate, s};

use super::absorbed::Absorbed;
use super::grid::{Grid, Runs};
use super::prior::Prior;
use crate::linalg::{
    self,
    vector::{dot, flat},
};
use crate::model::smooth::Pair;
use crate::objective::basis::Basis;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, reserve};

/// Rows of the design that are written out at a time.
const CHUNK: usize = 256;

/// A curve or a surface.
#[derive(Clone)]
pub struct Term {
    pub pair: Pair,
    pub prior: Prior,
    /// Whether this is one of a run of straight lines that share their prior, as in ridge regression.
    pub pooled: bool,
    /// Each is a product of one basis function of each variable. They are in rising order.
    pub products: Vec<[usize; 2]>,
    /// One for each product.
    pub coef: Vec<f64>,
}

impl Term {
    pub fn new(pair: Pair, prior: Prior) -> Self {
        Self { pair, prior, pooled: false, products: Vec::new(), coef: Vec::new() }
    }

    /// The same term over other products. New ones have the coefficient zero.
    pub fn with_products(&self, products: Vec<[usize; 2]>) -> Self {
        let known = |product| self.products.binary_search(product).map_or(0.0, |k| self.coef[k]);
        Self { coef: products.iter().map(known).collect(), products, ..*self }
    }

    /// How many basis functions of each variable are in use.
    fn extent(&self) -> [usize; 2] {
        [0, 1].map(|side| self.products.iter().map(|product| product[side] + 1).max().unwrap_or(0))
    }

    fn functions<'a>(&self, grid: &'a Grid) -> [ArrayView2<'a, f64>; 2] {
        let (bases, extent) = (grid.bases(self.pair), self.extent());
        [0, 1].map(|side| bases[side].functions.slice(s![..extent[side], ..]))
    }

    /// The values at the knots that these coefficients give.
    pub fn table(&self, grid: &Grid, coef: &[f64]) -> Array2<f64> {
        let ([first, second], mut core) = (self.functions(grid), Array2::zeros(self.extent()));
        self.products.iter().zip(coef).for_each(|(&product, &coef)| core[product] = coef);
        linalg::multiply(&first.t(), &linalg::multiply(&core, &second))
    }

    /// The adjoint of [`Self::table`].
    pub fn project(&self, grid: &Grid, table: &Array2<f64>) -> impl Iterator<Item = f64> {
        let [first, second] = self.functions(grid);
        let core = linalg::multiply(&linalg::multiply(&first, table), &second.t());
        self.products.iter().map(move |&product| core[product])
    }

    pub fn roughness(&self, grid: &Grid) -> impl Iterator<Item = [f64; 2]> {
        let [first, second] = grid.bases(self.pair);
        self.products.iter().map(|&[i, j]| [first.roughness[i], second.roughness[j]])
    }

    /// The mean square that the prior expects of each product that the term could have.
    fn expected_sizes(&self, grid: &Grid) -> Array2<f64> {
        if self.pooled {
            // They stay or go together, by their evidence.
            return Array2::from_elem((1, 1), f64::MAX);
        }
        let (bases, Prior { amplitude, decay }) = (grid.bases(self.pair), self.prior);
        let [down, across] = [0, 1].map(|side| {
            let damped = bases[side].roughness.iter().map(|own| (-decay[side] * own).exp());
            Array1::from_iter(damped) * &bases[side].mean_squares
        });
        (down * amplitude).insert_axis(Axis(1)) * across
    }

    /// Whether the two have one prior between them.
    pub fn shares_prior(&self, other: &Self) -> bool {
        self.pooled && other.pooled
    }
}

/// Unpenalised columns and terms. Coefficients are laid end to end in that order.
#[derive(Clone)]
pub struct Expansion<'a> {
    pub grid: &'a Grid,
    /// Of the intercept and the covariates.
    basis: &'a Basis,
    /// One row for each dense unpenalised column, starting with the basis's.
    pub free: Array2<f64>,
    pub free_coef: Array1<f64>,
    /// The basis's sparse columns, once they have weights. All other columns are projected off them.
    pub absorbed: Option<Arc<Absorbed>>,
    pub terms: Vec<Term>,
}

impl<'a> Expansion<'a> {
    /// `inputs` are further unpenalised columns.
    pub fn new<'b>(
        grid: &'a Grid,
        basis: &'a Basis,
        inputs: impl Iterator<Item = &'b Array1<f64>>,
    ) -> Self {
        let mut free = basis.vectors.clone();
        inputs.for_each(|input| free.push_row(input.view()).expect("one value for each row"));
        let free_coef = Array1::zeros(free.nrows());
        Self { grid, basis, free, free_coef, absorbed: None, terms: Vec::new() }
    }

    /// Sets the weights under which any sparse covariates are absorbed.
    pub fn absorb(&mut self, weights: &Array1<f64>) -> Result<()> {
        let absorbed = self.basis.effects().map(|effects| Absorbed::new(effects, weights));
        self.absorbed = absorbed.transpose()?.map(Arc::new);
        Ok(())
    }

    /// The number of sparse covariates.
    pub fn absorbed_len(&self) -> usize {
        self.basis.len() - self.basis.vectors.nrows()
    }

    /// The coordinates in the basis that go with `coef`. Sparse covariates get those of their fit to
    /// `response` less the other columns.
    pub fn coordinates(&self, coef: &Array1<f64>, response: &Array1<f64>) -> Array1<f64> {
        let sparse = self.absorbed.as_ref().map_or_else(
            || Array1::zeros(self.absorbed_len()),
            |own| own.coordinates(&(response - self.unprojected(coef, &self.grid.all()))),
        );
        concatenate![Axis(0), coef.slice(s![..self.basis.vectors.nrows()]), sparse]
    }

    pub fn coef(&self) -> Array1<f64> {
        self.free_coef
            .iter()
            .chain(self.terms.iter().flat_map(|term| &term.coef))
            .copied()
            .collect()
    }

    pub fn set_coef(&mut self, coef: &Array1<f64>) {
        let own =
            self.free_coef.iter_mut().chain(self.terms.iter_mut().flat_map(|term| &mut term.coef));
        own.zip(coef).for_each(|(own, &value)| *own = value);
    }

    /// Each term with the positions of its coefficients.
    pub fn blocks(&self) -> impl Iterator<Item = (&Term, Range<usize>)> {
        self.runs(|_, _| false).map(|(terms, block)| (&terms[0], block))
    }

    /// Each run of terms that share a prior, with the positions of its coefficients.
    pub fn groups(&self) -> impl Iterator<Item = (&[Term], Range<usize>)> {
        self.runs(Term::shares_prior)
    }

    fn runs(
        &self,
        joined: fn(&Term, &Term) -> bool,
    ) -> impl Iterator<Item = (&[Term], Range<usize>)> {
        self.terms.chunk_by(joined).scan(self.free.nrows(), |end, terms| {
            let start = *end;
            *end += terms.iter().map(|term| term.products.len()).sum::<usize>();
            Some((terms, start..*end))
        })
    }

    /// The prior variance of each coefficient.
    pub fn variances(&self) -> Array1<f64> {
        let penalised = self.terms.iter().flat_map(|term| {
            term.roughness(self.grid).map(|roughness| term.prior.variance(roughness))
        });
        self.free_coef.iter().map(|_| f64::INFINITY).chain(penalised).collect()
    }

    /// Gives each term the products whose expected mean square is above `floor`, and in all at most
    /// `most` of them. The data could not tell the others from zero.
    pub fn resolve(&mut self, floor: f64, most: usize) {
        let mut wanted = Vec::new();
        for (index, term) in self.terms.iter().enumerate() {
            let sizes = term.expected_sizes(self.grid);
            let above = sizes.indexed_iter().filter(|own| *own.1 > floor);
            // Single precision leaves ties to the order of the terms, and not to rounding.
            wanted.extend(above.map(|((i, j), &size)| (index, [i, j], size as f32)));
        }
        wanted.sort_by(|a, b| b.2.total_cmp(&a.2));
        wanted.truncate(most);
        wanted.sort_by_key(|&(index, product, _)| (index, product));
        let resolved = wanted
            .chunk_by(|a, b| a.0 == b.0)
            .map(|own| self.terms[own[0].0].with_products(own.iter().map(|own| own.1).collect()));
        self.terms = resolved.collect();
    }

    /// The design times `coef`. Only the values at these rows have meaning.
    pub fn forward(&self, coef: &Array1<f64>, runs: &Runs) -> Array1<f64> {
        let Some(absorbed) = &self.absorbed else { return self.unprojected(coef, runs) };
        let values = self.unprojected(coef, &self.grid.all());
        &values - absorbed.explained(&values)
    }

    fn unprojected(&self, coef: &Array1<f64>, runs: &Runs) -> Array1<f64> {
        let mut values = linalg::product(self.free.t(), &coef.slice(s![..self.free.nrows()]));
        for (term, block) in self.blocks() {
            self.grid.gather(
                term.pair,
                &term.table(self.grid, &flat(coef)[block]),
                runs,
                &mut values,
            );
        }
        values
    }

    /// The design's transpose times `values`, over these rows.
    pub fn adjoint(&self, values: &ArrayRef1<f64>, runs: &Runs) -> Array1<f64> {
        let (projected, all) =
            (self.absorbed.as_ref().map(|own| own.adjoint(values, runs)), self.grid.all());
        let (values, runs) = projected.as_deref().map_or((values, runs), |own| (own, &all));
        let over = |column: &[f64]| {
            runs.iter().map(|run| dot(&column[run.clone()], &flat(values)[run.clone()])).sum()
        };
        let mut sums: Vec<f64> = self.free.outer_iter().map(|column| over(flat(&column))).collect();
        for term in &self.terms {
            sums.extend(term.project(self.grid, &self.grid.scatter(term.pair, values, runs)));
        }
        sums.into()
    }

    /// The weighted Gram matrix of the design over these rows, each given with its weight.
    pub fn gram(&self, rows: &[(usize, f64)], control: &Control) -> Result<Array2<f64>> {
        let size = self.coef().len();
        let mut total = Array2::zeros((size, size));
        if let Some(absorbed) = &self.absorbed {
            let (z, fits) = (absorbed.effects.columns(), self.column_fits(absorbed, control)?);
            self.for_each_chunk(rows, control, |rows, roots, design| {
                let mut design = linalg::row_major(design.t().to_owned());
                z.subtract_product(&mut design, rows, roots, &fits);
                linalg::add_gram(&mut total, design.t());
            })?;
        } else {
            self.for_each_chunk(rows, control, |_, _, design| {
                linalg::add_gram(&mut total, design)
            })?;
        }
        linalg::mirror(&mut total);
        Ok(total)
    }

    /// The coefficients of the absorbed covariates' fit to each column. It takes all the rows, since
    /// a sample holds too few of each level.
    fn column_fits(&self, absorbed: &Absorbed, control: &Control) -> Result<Array2<f64>> {
        let (z, size) = (absorbed.effects.columns(), self.coef().len());
        let what = "the products of the terms with the covariates";
        reserve(3.0 * (z.ncols() * size) as f64, what, "use fewer levels")?;
        let weighted = absorbed.weights.iter().copied().enumerate().filter(|row| row.1 > 0.0);
        let mut cross = Array2::zeros((z.ncols(), size));
        self.for_each_chunk(&Vec::from_iter(weighted), control, |rows, roots, design| {
            z.add_cross(&mut cross, rows, roots, &design.t().as_standard_layout());
        })?;
        Ok(linalg::row_major(absorbed.effects.factor.solve_columns(cross)))
    }

    /// Gives `work` a few of the rows at a time: their positions, the roots of their weights, and
    /// the unprojected design's transpose times those roots.
    fn for_each_chunk(
        &self,
        rows: &[(usize, f64)],
        control: &Control,
        mut work: impl FnMut(&[usize], &[f64], ArrayView2<f64>),
    ) -> Result<()> {
        let (size, mut counts) = (self.coef().len(), vec![0; self.grid.axes.len()]);
        for term in &self.terms {
            for (axis, count) in
                [Some(term.pair.0), term.pair.1].into_iter().flatten().zip(term.extent())
            {
                counts[axis] = counts[axis].max(count);
            }
        }
        let mut buffer = Vec::new();
        for chunk in rows.chunks(CHUNK) {
            control.check()?;
            let (rows, roots): (Vec<usize>, Vec<f64>) =
                chunk.iter().map(|&(row, weight)| (row, weight.sqrt())).unzip();
            let evaluate = |(axis, &count): (usize, &usize)| {
                self.grid.evaluate(axis, count, if count > 0 { &rows } else { &[] })
            };
            let functions = Vec::from_iter(counts.iter().enumerate().map(evaluate));
            let function =
                |axis: usize, k: usize| &flat(&functions[axis])[k * rows.len()..][..rows.len()];
            buffer.clear();
            for column in self.free.outer_iter() {
                buffer.extend(rows.iter().zip(&roots).map(|(&row, root)| column[row] * root));
            }
            for Term { pair: (first, second), products, .. } in &self.terms {
                for &[i, j] in products {
                    let weighted =
                        function(*first, i).iter().zip(&roots).map(|(value, root)| value * root);
                    match second {
                        None => buffer.extend(weighted),
                        Some(second) => {
                            buffer.extend(weighted.zip(function(*second, j)).map(|(a, b)| a * b))
                        }
                    }
                }
            }
            let design =
                ArrayView2::from_shape((size, rows.len()), &buffer).expect("all the columns");
            work(&rows, &roots, design);
        }
        Ok(())
    }
}
