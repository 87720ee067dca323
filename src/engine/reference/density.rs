//! The likelihoods' losses as tensor operations, in f64, for autograd to differentiate.

use candle_core::{D, DType, Result, Tensor};

use crate::likelihood::{Likelihood, MIN_COUNT_PARAMETER, MIN_FREEDOM, MIN_SIGMA};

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

/// Each row's negative log density. `outputs` is `[rows, outputs]`, and the rest are `[rows]`.
pub(super) fn loss(
    likelihood: Likelihood,
    outputs: &Tensor,
    target: &Tensor,
    scale: &Tensor,
) -> Result<Tensor> {
    let output = |index| outputs.narrow(1, index, 1)?.squeeze(1)?.to_dtype(DType::F64);
    let (target, scale) = (target.to_dtype(DType::F64)?, scale.to_dtype(DType::F64)?);
    let spread = softplus(&output(1)?)?;
    let sigma = (&spread + f64::from(MIN_SIGMA))?;
    let square = ((&target - output(0)?)? / &sigma)?.sqr()?;
    let loss = match likelihood {
        Likelihood::Gaussian => ((square * 0.5)? + sigma.log()?)? + LN_SQRT_2PI,
        Likelihood::StudentT => {
            let freedom = (softplus(&output(2)?)? + f64::from(MIN_FREEDOM))?;
            let (half, power) = ((&freedom * 0.5)?, freedom.affine(0.5, 0.5)?);
            let width = ((&freedom * std::f64::consts::PI)?.sqrt()? * sigma)?;
            let kernel = (((square / freedom)? + 1.0)?.log()? * &power)?;
            (ln_gamma(&half)? - ln_gamma(&power)?)? + width.log()? + kernel
        }
        Likelihood::NegativeBinomial => {
            let mean = ((softplus(&output(0)?)? + MIN_COUNT_PARAMETER)? * &scale)?;
            let shape = (spread.sqr()? + MIN_COUNT_PARAMETER)?.recip()?;
            let (count, total) = ((target * scale)?, (&mean + &shape)?);
            let ways =
                (ln_gamma(&(&count + &shape)?)? - ln_gamma(&shape)? - ln_gamma(&(&count + 1.0)?)?)?;
            ((&total / &shape)?.log()? * shape)? + ((total / mean)?.log()? * count)? - ways
        }
    };
    loss?.to_dtype(DType::F32)
}
