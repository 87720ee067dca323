//! A model as the bytes of `model.json` and `weights.safetensors`.

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::upgrade;
use super::version_3::{self, recast};
use crate::engine::spec::{Parameter, Spec};
use crate::error::{Error, Result, ensure, error};
use crate::floats::{bytes_of, floats_of};
use crate::model::{Model, ModelMetadata, TrainingSpans};
use crate::network::Tables;

const FORMAT: &str = "deepar";
pub(super) const FORMAT_VERSION: u64 = 3;
const NO_CHECKSUM: &str = "0000000000000000";
const SPANS: &str = "training.spans";
const ANALOGS: [&str; 3] = ["analogs.coefficients", "analogs.points", "analogs.misses"];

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

#[derive(Serialize)]
pub(super) struct Manifest<D = ModelMetadata> {
    #[serde(flatten)]
    header: Header,
    /// Of this file, with zeros in its own place and without white space.
    checksum: String,
    pub(super) weights_checksum: String,
    #[serde(flatten)]
    metadata: D,
}

pub(super) fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes))
}

fn manifest_checksum(json: &str, stated: &str) -> String {
    let mut bytes = json.replacen(stated, NO_CHECKSUM, 1).into_bytes();
    // Line ends change on the way between systems.
    bytes.retain(|byte| !byte.is_ascii_whitespace());
    checksum(&bytes)
}

/// Each network's tensors: those of the trained ones, and then the pretrained member's.
fn layouts(metadata: &ModelMetadata) -> Vec<Vec<Parameter>> {
    let trained =
        (0..metadata.networks()).map(|number| (format!("member.{number}"), metadata.spec()));
    let layout = |(network, spec): (String, Spec)| {
        let named = |one: Parameter| Parameter { name: format!("{network}.{}", one.name), ..one };
        spec.parameters().into_iter().map(named).collect()
    };
    trained
        .chain(metadata.pretrained_spec().map(|spec| ("pretrained".to_owned(), spec)))
        .map(layout)
        .collect()
}

/// The JSON and the tensors.
pub(super) fn encode(model: &Model) -> Result<(Vec<u8>, Vec<u8>)> {
    fn failed(cause: impl std::fmt::Display) -> Error {
        error!(Compute, "cannot encode the model: {cause}")
    }
    let networks = Vec::from_iter(
        model.networks.iter().chain([&model.pretrained]).map(|weights| bytes_of(weights)),
    );
    let spans: Vec<u8> =
        model.spans.0.as_flattened().iter().flat_map(|number| number.to_le_bytes()).collect();
    let analogs = model.metadata.combination.analogs.iter().map(|own| &*own.tables);
    let tables = analogs.flat_map(|own| [&own.coefficients, &own.points, &own.misses]);
    let tables = Vec::from_iter(tables.map(|table| bytes_of(table)));
    let mut views = vec![(
        SPANS.to_owned(),
        TensorView::new(Dtype::I64, vec![model.spans.0.len(), 3], &spans).map_err(failed)?,
    )];
    for (layout, weights) in layouts(&model.metadata).into_iter().zip(&networks) {
        for Parameter { name, shape, range } in layout {
            let view = TensorView::new(Dtype::F32, shape, &weights[4 * range.start..4 * range.end]);
            views.push((name, view.map_err(failed)?));
        }
    }
    for (name, table) in ANALOGS.into_iter().zip(&tables) {
        let view = TensorView::new(Dtype::F32, vec![table.len() / 4], table);
        views.push((name.to_owned(), view.map_err(failed)?));
    }
    let tensors = safetensors::serialize(views, None).map_err(failed)?;
    let manifest = Manifest {
        header: Header { format: FORMAT.to_owned(), format_version: FORMAT_VERSION },
        checksum: NO_CHECKSUM.to_owned(),
        weights_checksum: checksum(&tensors),
        metadata: recast::<version_3::Metadata>(&model.metadata).map_err(failed)?,
    };
    let json = serde_json::to_string_pretty(&manifest).map_err(failed)? + "\n";
    Ok((json.replacen(NO_CHECKSUM, &manifest_checksum(&json, NO_CHECKSUM), 1).into(), tensors))
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Model, "the model is damaged ({cause}); restore it from a copy, or train again")
}

impl Manifest {
    pub(super) fn decode(json: &[u8]) -> Result<Self> {
        let header = Header::read(json)
            .ok_or_else(|| damaged("model.json is cut short, or isn't deepar's"))?;
        let version = header.format_version;
        ensure!(
            version <= FORMAT_VERSION,
            Model,
            "the model has format version {version}, and this deepar reads up to {FORMAT_VERSION}; upgrade deepar"
        );
        let mut stored: Map<String, Value> = serde_json::from_slice(json).map_err(damaged)?;
        let [checksum, weights_checksum, ..] =
            ["checksum", "weights_checksum", "format", "format_version"].map(|key| {
                stored
                    .remove(key)
                    .as_ref()
                    .and_then(Value::as_str)
                    .unwrap_or(NO_CHECKSUM)
                    .to_owned()
            });
        if manifest_checksum(&String::from_utf8_lossy(json), &checksum) != checksum {
            return Err(damaged("model.json doesn't match its own checksum"));
        }
        let stored = serde_json::from_value::<version_3::Metadata>(upgrade::metadata(
            version,
            stored.into(),
        ));
        let metadata: ModelMetadata = stored.and_then(recast).map_err(damaged)?;
        metadata.check().map_err(damaged)?;
        Ok(Self { header, checksum, weights_checksum, metadata })
    }

    pub(super) fn with_tensors(mut self, bytes: &[u8]) -> Result<Model> {
        if checksum(bytes) != self.weights_checksum {
            return Err(damaged("the weights don't match the checksum in model.json"));
        }
        let tensors = SafeTensors::deserialize(bytes).map_err(damaged)?;
        let layouts = layouts(&self.metadata);
        let mut others = 1;
        if let Some(analogs) = &mut self.metadata.combination.analogs {
            let [coefficients, points, misses] = ANALOGS.map(|name| {
                tensors.tensor(name).map(|own| floats_of(own.data()).collect()).map_err(damaged)
            });
            let tables = Tables { coefficients: coefficients?, points: points?, misses: misses? };
            if tables.misses.len() < self.metadata.config.prediction_length {
                return Err(damaged("the analogs have no window"));
            }
            (analogs.tables, others) = (tables.into(), others + ANALOGS.len());
        }
        if tensors.len() != layouts.iter().flatten().count() + others {
            return Err(damaged("model.json and the weights describe different networks"));
        }
        let mut networks = vec![Vec::new(); layouts.len()];
        for (layout, weights) in layouts.iter().zip(&mut networks) {
            for Parameter { name, shape, .. } in layout {
                let tensor = tensors.tensor(name).map_err(damaged)?;
                if tensor.dtype() != Dtype::F32 || tensor.shape() != shape {
                    let found = tensor.shape();
                    return Err(damaged(format!(
                        "{name} has the shape {found:?}, but model.json implies {shape:?}"
                    )));
                }
                weights.extend(floats_of(tensor.data()));
            }
        }
        let spans = tensors.tensor(SPANS).map_err(damaged)?;
        let numbers: Vec<i64> =
            spans.data().as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes)).collect();
        Ok(Model {
            pretrained: networks.split_off(self.metadata.networks()).concat(),
            metadata: self.metadata,
            networks,
            spans: TrainingSpans(numbers.as_chunks().0.to_vec()),
        })
    }
}
