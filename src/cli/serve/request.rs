//! Splits a body into instances and their configurations, and leaves each as its own bytes.

use jiter::{Jiter, JiterError, Peek};

use super::refusal::{Refusal, Result};

pub(super) struct Instance<'a> {
    pub(super) json: &'a [u8],
    pub(super) configuration: Option<&'a [u8]>,
}

/// One object with `instances`, or JSON Lines with an instance on each.
pub(super) struct Request<'a> {
    pub(super) is_lines: bool,
    pub(super) instances: Vec<Instance<'a>>,
}

/// How messages name the instance number `index`.
pub(super) fn field(is_lines: bool, index: usize) -> String {
    if is_lines { format!("line {}", index + 1) } else { format!("instances[{index}]") }
}

fn skip<'a>(json: &mut Jiter<'a>) -> Result<&'a [u8], JiterError> {
    let (next, start) = (json.peek()?, json.current_index());
    json.known_skip(next).map(|()| json.slice_to_current(start))
}

/// The parts of an outermost value that tell what it is.
#[derive(Default)]
struct Outline<'a> {
    whole: &'a [u8],
    instances: Option<&'a [u8]>,
    configuration: Option<&'a [u8]>,
    has_target: bool,
}

impl<'a> Outline<'a> {
    fn next_in(json: &mut Jiter<'a>) -> Result<Self, JiterError> {
        if json.peek()? != Peek::Object {
            return Ok(Self { whole: skip(json)?, ..Self::default() });
        }
        let (mut outline, start) = (Self::default(), json.current_index());
        let mut key = json.known_object()?.map(str::to_owned);
        while let Some(name) = key {
            let value = skip(json)?;
            match &*name {
                "instances" => outline.instances = Some(value),
                "configuration" => outline.configuration = Some(value),
                other => outline.has_target |= other == "target",
            }
            key = json.next_key()?.map(str::to_owned);
        }
        Ok(Self { whole: json.slice_to_current(start), ..outline })
    }

    fn as_line(&self) -> Instance<'a> {
        Instance { json: self.whole, configuration: self.configuration }
    }
}

impl<'a> Request<'a> {
    pub(super) fn split(body: &'a [u8], says_lines: bool) -> Result<Self> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_end();
        let mut json = Jiter::new(body).with_allow_inf_nan();
        let invalid = |cause: JiterError| {
            Refusal::bad(format!(
                "the body is not valid JSON: {}",
                cause.description(&Jiter::new(body))
            ))
        };
        let first = if body.is_empty() {
            Outline::default()
        } else {
            Outline::next_in(&mut json).map_err(invalid)?
        };
        let is_line =
            first.instances.is_none() && (first.has_target || says_lines && !body.is_empty());
        if is_line || json.current_index() < body.len() {
            let mut request = Self { is_lines: true, instances: Vec::new() };
            request.add(first.as_line())?;
            while json.current_index() < body.len() {
                request.add(Outline::next_in(&mut json).map_err(invalid)?.as_line())?;
            }
            return Ok(request);
        }
        let Some(array) = first.instances.filter(|own| own.starts_with(b"[")) else {
            let found = if first.instances.is_some() { "something else" } else { "missing" };
            return Err(Refusal::bad(format!("instances is {found}; it must be an array")));
        };
        let mut request = Self { is_lines: false, instances: Vec::new() };
        let mut json = Jiter::new(array).with_allow_inf_nan();
        let mut item = json.next_array().map_err(invalid)?;
        while item.is_some() {
            request.add(Instance {
                json: skip(&mut json).map_err(invalid)?,
                configuration: first.configuration,
            })?;
            item = json.array_step().map_err(invalid)?;
        }
        Ok(request)
    }

    fn add(&mut self, instance: Instance<'a>) -> Result<()> {
        if !instance.json.starts_with(b"{") {
            let found = String::from_utf8_lossy(&instance.json[..instance.json.len().min(60)]);
            let field = field(self.is_lines, self.instances.len());
            return Err(Refusal::bad(format!("{field} is {found}; it must be an object")));
        }
        self.instances.push(instance);
        Ok(())
    }
}
