//! Observations that lie so far from all others that they would set the factors alone.

use ndarray::{Array2, Axis};

use super::pass::Pass;
use crate::data::Data;
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// The centre is the entrywise median of so many observations.
const CENTRE_FROM: usize = 7;
/// An outlier lies this many times as far from the centre as any but a handful of observations.
/// Nearer ones barely move a fit, and none of the real tensors in `benches/defaults.py` has one.
const FAR: f64 = 4.0;
/// A handful is this many observations, or one in a hundred if that is more. More are a group of
/// their own, and no accident.
const HANDFUL: usize = 3;

/// `data` without the observations whose `X` is wild, as from a bad value or a spoilt image. The
/// choice rests on `X` alone, so it biases no quantile of `y` given `X`.
pub fn without_outliers<'x>(data: &Data<'x>, control: &Control) -> Result<Data<'x>> {
    let count = data.len();
    let handful = HANDFUL.max(count / 100).min(count / 5);
    let sample = CENTRE_FROM.min(count);
    let positions = Vec::from_iter((0..sample).map(|k| (2 * k + 1) * count / (2 * sample)));
    let rows = Pass::combining(Array2::eye(sample)).run(&data.pick(&positions), control)?;
    let mut column = vec![0.0; sample];
    let centre = rows.combinations.map_axis(Axis(0), |entries| {
        column.iter_mut().zip(entries).for_each(|(to, &from)| *to = from);
        *column.select_nth_unstable_by(sample / 2, f64::total_cmp).1
    });
    let distances = Pass { centre: Some(centre), ..Pass::default() }.run(data, control)?.distances;

    let mut sorted = distances.clone();
    let ordinary = *sorted.select_nth_unstable_by(count - 1 - handful, f64::total_cmp).1;
    let is_kept = |&position: &usize| ordinary == 0.0 || distances[position] <= FAR * ordinary;
    Ok(data.pick(&Vec::from_iter((0..count).filter(is_kept))))
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Array3, s};

    use super::*;
    use crate::objective::testing::normal;

    fn dropped(x: &Array3<f64>) -> Result<Vec<usize>> {
        let y = Array1::zeros(x.dim().0);
        let kept =
            without_outliers(&Data::new(x.view(), y.view(), None, None)?, &Control::default())?;
        Ok((0..y.len()).filter(|row| !kept.rows().contains(row)).collect())
    }

    #[test]
    fn a_huge_outlier_does_not_hide_a_smaller_one() -> Result<()> {
        let mut x = normal((70, 5, 4), 0) + 1e4;
        assert!(dropped(&x)?.is_empty());
        (x[[5, 1, 2]], x[[40, 0, 0]]) = (1e30, 0.0);
        assert_eq!(dropped(&x)?, [5, 40]);
        Ok(())
    }

    #[test]
    fn a_group_of_large_observations_stays() -> Result<()> {
        let mut x = normal((100, 5, 4), 0);
        x.slice_mut(s![..8, .., ..]).mapv_inplace(|entry| 1e3 * entry);
        assert!(dropped(&x)?.is_empty());
        Ok(())
    }
}
