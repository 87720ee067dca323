//! A model as the bytes of `model.json` and `weights.safetensors`.

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, ensure, error};
use crate::model::{Description, Model, TrainingSpans};

const FORMAT: &str = "deepar";
const FORMAT_VERSION: u64 = 1;
const SPANS: &str = "training.spans";

/// What every format version begins with.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    format: String,
    format_version: u64,
}

impl Header {
    /// `None` unless `json` is a model's, of any version.
    pub(super) fn read(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().filter(|header: &Self| header.format == FORMAT)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    #[serde(flatten)]
    header: Header,
    pub(super) weights_checksum: String,
    #[serde(flatten)]
    description: Description,
}

pub(super) fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes))
}

/// The JSON and the tensors.
pub(super) fn encode(model: &Model) -> Result<(Vec<u8>, Vec<u8>)> {
    fn failed(cause: impl std::fmt::Display) -> Error {
        error!(Compute, "cannot encode the model: {cause}")
    }
    let weights: Vec<u8> = model.weights.iter().flat_map(|weight| weight.to_le_bytes()).collect();
    let spans: Vec<u8> =
        model.spans.0.as_flattened().iter().flat_map(|number| number.to_le_bytes()).collect();
    let mut views = vec![(
        SPANS.to_owned(),
        TensorView::new(Dtype::I64, vec![model.spans.0.len(), 3], &spans).map_err(failed)?,
    )];
    for parameter in model.description.spec().parameters() {
        let bytes = &weights[4 * parameter.range.start..4 * parameter.range.end];
        views.push((
            parameter.name,
            TensorView::new(Dtype::F32, parameter.shape, bytes).map_err(failed)?,
        ));
    }
    let tensors = safetensors::serialize(views, None).map_err(failed)?;
    let manifest = Manifest {
        header: Header { format: FORMAT.to_owned(), format_version: FORMAT_VERSION },
        weights_checksum: checksum(&tensors),
        description: model.description.clone(),
    };
    let mut json = serde_json::to_vec_pretty(&manifest).map_err(failed)?;
    json.push(b'\n');
    Ok((json, tensors))
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Model, "the model is damaged ({cause}); restore it from a copy, or train again")
}

impl Manifest {
    pub(super) fn decode(json: &[u8]) -> Result<Self> {
        let version = Header::read(json)
            .ok_or_else(|| damaged("model.json is cut short, or isn't deepar's"))?
            .format_version;
        ensure!(
            version <= FORMAT_VERSION,
            Model,
            "the model has format version {version}, and this deepar reads up to {FORMAT_VERSION}; upgrade deepar"
        );
        let manifest: Self = serde_json::from_slice(json).map_err(damaged)?;
        manifest.description.check().map_err(damaged)?;
        Ok(manifest)
    }

    pub(super) fn with_tensors(self, bytes: &[u8]) -> Result<Model> {
        let tensors = SafeTensors::deserialize(bytes).map_err(damaged)?;
        let parameters = self.description.spec().parameters();
        if tensors.len() != parameters.len() + 1 {
            return Err(damaged("model.json and the weights describe different networks"));
        }
        let mut weights = Vec::new();
        for parameter in parameters {
            let tensor = tensors.tensor(&parameter.name).map_err(damaged)?;
            if tensor.dtype() != Dtype::F32 || tensor.shape() != parameter.shape {
                let (name, found, expected) = (parameter.name, tensor.shape(), parameter.shape);
                return Err(damaged(format!(
                    "{name} has the shape {found:?}, but model.json implies {expected:?}"
                )));
            }
            weights
                .extend(tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)));
        }
        let spans = tensors.tensor(SPANS).map_err(damaged)?;
        let numbers: Vec<i64> =
            spans.data().as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes)).collect();
        Ok(Model {
            description: self.description,
            weights,
            spans: TrainingSpans(numbers.as_chunks().0.to_vec()),
        })
    }
}
