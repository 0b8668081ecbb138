//! The directions that lead away from a vertex, and the exchange that moves them to the next.

use ndarray::{Array2, Axis};

use crate::linalg::vector::{add_scaled, dot, flat};
use crate::linalg::{self};

/// A constraint that holds at a vertex: a row is interpolated, or a column's coefficient is held.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Constraint {
    Row(usize),
    Column(usize),
}

/// One edge for each active constraint. Along it that constraint alone is released, and its
/// fitted value or its coefficient rises by one.
pub struct Edges {
    pub active: Vec<Constraint>,
    /// The columns that are not held. There are as many as there are interpolated rows.
    pub basic: Vec<usize>,
    /// For each edge, the change in the basic coefficients, with room for more of them.
    directions: Vec<f64>,
    stride: usize,
    /// For each edge, the objective's slope without its own constraint's term, and its squared
    /// length.
    pub slopes: Vec<f64>,
    pub lengths: Vec<f64>,
}

impl Edges {
    /// The edges at which the `basic` columns interpolate `rows`, or `None` if they cannot.
    /// `columns` holds the design's columns as rows. The rows' constraints come first.
    pub fn new(columns: &Array2<f64>, basic: Vec<usize>, rows: &[usize]) -> Option<Self> {
        let (width, observations) = columns.dim();
        let mut is_basic = vec![false; width];
        basic.iter().for_each(|&j| is_basic[j] = true);
        let held: Vec<usize> = (0..width).filter(|&j| !is_basic[j]).collect();
        let block = |chosen: &[usize]| {
            Array2::from_shape_fn((chosen.len(), rows.len()), |(j, i)| {
                columns[[chosen[j], rows[i]]]
            })
        };
        let inverse = linalg::inverse(block(&basic))?;
        let responses = -linalg::multiply(&block(&held), &inverse);

        let stride = width.min(observations + 1).max(1);
        let mut directions = vec![0.0; width * stride];
        for (target, source) in directions
            .chunks_mut(stride)
            .zip(inverse.axis_iter(Axis(0)).chain(responses.axis_iter(Axis(0))))
        {
            target[..basic.len()].copy_from_slice(flat(&source));
        }
        let active = rows
            .iter()
            .map(|&i| Constraint::Row(i))
            .chain(held.into_iter().map(Constraint::Column))
            .collect();
        Some(Self {
            active,
            basic,
            directions,
            stride,
            slopes: vec![0.0; width],
            lengths: vec![0.0; width],
        })
    }

    /// The change in the basic coefficients along an edge.
    pub fn direction(&self, edge: usize) -> &[f64] {
        &self.directions[edge * self.stride..][..self.basic.len()]
    }

    /// The interpolated rows.
    pub fn rows(&self) -> Vec<usize> {
        self.active
            .iter()
            .filter_map(
                |&constraint| if let Constraint::Row(i) = constraint { Some(i) } else { None },
            )
            .collect()
    }

    /// Sets every slope and length, given the objective's gradient in each column.
    pub fn price(&mut self, gradient: &[f64]) {
        sweep(self, gradient, None);
    }

    /// Replaces the constraint of `edge` by `blocking`, then prices the new edges.
    /// `normal` is the blocking constraint's gradient in each column.
    pub fn exchange(
        &mut self,
        edge: usize,
        blocking: Constraint,
        normal: &[f64],
        gradient: &[f64],
    ) {
        if let Constraint::Column(j) = self.active[edge] {
            let position = self.basic.len();
            self.directions.chunks_mut(self.stride).for_each(|direction| direction[position] = 0.0);
            self.directions[edge * self.stride + position] = 1.0;
            self.basic.push(j);
        }
        self.active[edge] = blocking;
        sweep(self, gradient, Some((edge, normal)));
    }
}

/// Updates and prices each edge while it is in cache.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn sweep(edges: &mut Edges, gradient: &[f64], exchange: Option<(usize, &[f64])>) {
    let size = edges.basic.len();
    let gather = |basic: &[usize], v: &[f64]| basic.iter().map(|&j| v[j]).collect::<Vec<f64>>();
    let pivot = exchange.map(|(edge, normal)| {
        let basic_normal = gather(&edges.basic, normal);
        let rate = dot(edges.direction(edge), &basic_normal);
        let direction: Vec<f64> = edges.direction(edge).iter().map(|entry| entry / rate).collect();
        let leaving = edges.basic.iter().position(|&j| edges.active[edge] == Constraint::Column(j));
        (edge, normal, basic_normal, direction, leaving)
    });
    if let Some((.., Some(position))) = pivot {
        edges.basic.swap_remove(position);
    }
    let basic_gradient = gather(&edges.basic, gradient);

    for (index, direction) in edges.directions.chunks_mut(edges.stride).enumerate() {
        let direction = &mut direction[..size];
        let own =
            |v: &[f64]| if let Constraint::Column(j) = edges.active[index] { v[j] } else { 0.0 };
        if let Some((edge, normal, basic_normal, new, leaving)) = &pivot {
            if index == *edge {
                direction.copy_from_slice(new);
            } else {
                let rate = leaving.map_or_else(
                    || dot(direction, basic_normal) + own(normal),
                    |position| direction[position],
                );
                add_scaled(direction, -rate, new);
            }
            if let Some(position) = *leaving {
                direction[position] = direction[size - 1];
            }
        }
        let direction = &direction[..basic_gradient.len()];
        edges.slopes[index] = dot(direction, &basic_gradient) + own(gradient);
        edges.lengths[index] = dot(direction, direction)
            + f64::from(matches!(edges.active[index], Constraint::Column(_)));
    }
}
