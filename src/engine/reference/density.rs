//! The likelihoods' losses as tensor operations, in f64, for autograd to differentiate.

use candle_core::{D, DType, Result, Tensor};

use crate::engine::likelihood::{Likelihood, LossWeights, Target};
use crate::engine::spec::Spec;

const LN_SQRT_2PI: f64 = statrs::consts::LN_SQRT_2PI;

fn softplus(x: &Tensor) -> Result<Tensor> {
    Tensor::stack(&[x, &x.zeros_like()?], 1)?.log_sum_exp(D::Minus1)
}

/// candle has none. Stirling's series is good to 1e-8 from 6 up, and the recurrence leads there.
fn ln_gamma(x: &Tensor) -> Result<Tensor> {
    let product = (1..6).try_fold(x.clone(), |product, step| product * (x + f64::from(step))?)?;
    let x = (x + 6.0)?;
    let inverse_square = x.sqr()?.recip()?;
    let series = ((((&inverse_square / 1260.0)? - 1.0 / 360.0)? * inverse_square)? + 1.0 / 12.0)?;
    ((((&x - 0.5)? * x.log()?)? - &x)? + (series / x)? - product.log()?)? + LN_SQRT_2PI
}

/// The log of the normal distribution function. `erf` loses its digits in the lower tail, where
/// Laplace's continued fraction is good.
fn ln_normal_mass(z: &Tensor) -> Result<Tensor> {
    const TAIL: f64 = -4.0;
    let (body, far) = (z.maximum(TAIL)?, z.minimum(TAIL)?.neg()?);
    let in_body = (body * std::f64::consts::FRAC_1_SQRT_2)?.erf()?.affine(0.5, 0.5)?.log()?;
    let deeper = |below: Tensor, level: i32| &far + (below.recip()? * f64::from(level))?;
    let fraction = (1..=12).rev().try_fold(far.clone(), deeper)?;
    let in_tail = (far.sqr()?.affine(-0.5, -LN_SQRT_2PI)? - fraction.log()?)?;
    z.lt(TAIL)?.where_cond(&in_tail, &in_body)
}

/// `[rows]`, in f64.
fn column(targets: &[Target], like: &Tensor, value: impl Fn(&Target) -> f32) -> Result<Tensor> {
    Tensor::from_iter(targets.iter().map(|target| f64::from(value(target))), like.device())
}

fn gaussian(
    mean: &Tensor,
    sigma: &Tensor,
    targets: &[Target],
    loss_weights: LossWeights,
) -> Result<Tensor> {
    let bounded = column(targets, mean, |own| own.value.max(own.bounds[0]).min(own.bounds[1]))?;
    let side = column(targets, mean, |own| {
        f32::from(own.value <= own.bounds[0]) - f32::from(own.value >= own.bounds[1])
    })?;
    let (z, limit) = (((bounded - mean)? / sigma)?, f64::from(loss_weights.limit));
    let far = ((z.abs()?.maximum(limit)? / limit)?.log()?.affine(2.0, 1.0)?.sqrt()? * limit)?;
    let z = z.abs()?.gt(limit)?.where_cond(&(far * z.sign()?)?, &z)?;
    let exact = (z.sqr()?.affine(0.5, LN_SQRT_2PI)? + sigma.log()?)?;
    let loss = side.ne(0.0)?.where_cond(&ln_normal_mass(&(z * &side)?)?.neg()?, &exact)?;
    // This has the loss's value, and its gradient times the weight.
    let weight = sigma.detach().powf(loss_weights.sigma_power.into())?;
    ((&loss - loss.detach())? * weight)? + loss.detach()
}

/// Each row's negative log likelihood. `outputs` is `[rows, outputs]`.
pub(super) fn loss(spec: &Spec, outputs: &Tensor, targets: &[Target]) -> Result<Tensor> {
    let output = |index| outputs.narrow(1, index, 1)?.squeeze(1)?.to_dtype(DType::F64);
    let (target, scale) =
        (column(targets, outputs, |own| own.value)?, column(targets, outputs, |own| own.scale)?);
    let spread = softplus(&output(1)?)?;
    let sigma = (&spread + f64::from(spec.guards.min_sigma))?;
    let square = ((&target - output(0)?)? / &sigma)?.sqr()?;
    let loss = match spec.likelihood {
        Likelihood::Gaussian => gaussian(&output(0)?, &sigma, targets, spec.loss_weights),
        Likelihood::StudentT => {
            let df = (softplus(&output(2)?)? + f64::from(spec.guards.min_df))?;
            let (half, power) = ((&df * 0.5)?, df.affine(0.5, 0.5)?);
            let width = ((&df * std::f64::consts::PI)?.sqrt()? * sigma)?;
            let kernel = (((square / df)? + 1.0)?.log()? * &power)?;
            (ln_gamma(&half)? - ln_gamma(&power)?)? + width.log()? + kernel
        }
        Likelihood::NegativeBinomial => {
            let mean = ((softplus(&output(0)?)? + f64::from(spec.guards.min_count))? * &scale)?;
            let shape = (spread.sqr()? + f64::from(spec.guards.min_count))?.recip()?;
            let (count, total) = ((target * scale)?, (&mean + &shape)?);
            let ways =
                (ln_gamma(&(&count + &shape)?)? - ln_gamma(&shape)? - ln_gamma(&(&count + 1.0)?)?)?;
            ((&total / &shape)?.log()? * shape)? + ((total / mean)?.log()? * count)? - ways
        }
    };
    loss?.to_dtype(DType::F32)
}
