//! Takes a result through every check, in order, and gives the bytes that may leave.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;
use serde::Serialize;
use serde_json::Value;

use super::shield::{Recognizer, Shield};
use super::{numbers, shape, small_table};
use crate::base::error::{Code, Error, Result};
use crate::base::keys::Secret;
use crate::base::policy::Policy;
use crate::base::schema::Schema;
use crate::base::util::json_text;
use crate::node::refusal::Refusal;
use crate::protocol::receipt::Form;

/// The most bytes that a plan's answer may have.
const MAX_TABLE_BYTES: usize = 12 << 20;

/// What a guest returned, as JSON text. It is untrusted, and only this file can read it.
pub struct RawOutput(String);

/// The bytes that leave.
pub struct Released {
    text: String,
    form: Form,
    noisy: bool,
}

pub struct Egress {
    policy: Policy,
    shield: Shield,
    rows: usize,
}

impl RawOutput {
    pub fn new(json: String) -> Self {
        Self(json)
    }

    /// The output of logic that was given nothing of the table.
    pub fn of_no_rows(self) -> Result<Value, Refusal> {
        serde_json::from_str(&self.0).map_err(Refusal::fault)
    }

    /// The declared outputs of one block, in key order. Whatever is not a number there is `None`.
    pub fn declared_numbers(&self, bounds: &BTreeMap<String, [f64; 2]>) -> Vec<Option<f64>> {
        let value: Value = serde_json::from_str(&self.0).unwrap_or_default();
        let bare = value.as_f64().filter(|_| bounds.len() == 1);
        bounds
            .keys()
            .map(|key| value.get(key).and_then(Value::as_f64).or(bare))
            .collect()
    }
}

impl Released {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn form(&self) -> Form {
        self.form
    }

    pub fn noisy(&self) -> bool {
        self.noisy
    }
}

impl Egress {
    pub fn new(
        policy: &Policy,
        schema: &Schema,
        rows: usize,
        recognizer: Option<Arc<Recognizer>>,
    ) -> Result<Self> {
        Ok(Self {
            shield: Shield::new(&policy.egress, schema, recognizer)?,
            policy: policy.clone(),
            rows,
        })
    }

    /// Releases what a guest returned in guarded mode. `seed` drives a small table's noise.
    pub fn release(&self, raw: RawOutput, seed: &Secret) -> Result<Released, Refusal> {
        let rules = &self.policy.egress;
        let mut value: Value = serde_json::from_str(&raw.0).map_err(|cause| {
            Refusal::LogicFailed(format!("its output is not one JSON value: {cause}").into())
        })?;
        if value.is_null() {
            return Err(Refusal::LogicFailed("it gave no result".into()));
        }
        numbers::sanitise(&mut value, rules)?;
        let noisy = self.rows < self.policy.noise.small_dataset_threshold;
        if noisy {
            let mut rng = ChaCha20Rng::from_seed(*seed.bytes());
            small_table::blur(&mut value, "", self.rows, &self.policy.noise, &mut rng);
            numbers::sanitise(&mut value, rules)?;
        }
        let (text, form) = match &value {
            Value::String(text) => (text.clone(), Form::Text),
            other => (json_text(other), Form::Json),
        };
        let checked = shape::check(&value, text.len(), self.rows, rules)
            .and_then(|()| self.shield.scan(&value));
        checked.map_err(|reason| Refusal::EgressViolation(reason.into()))?;
        Ok(Released { text, form, noisy })
    }

    /// Releases numbers that the node made itself. The only texts of the table in them are `keys`.
    pub fn release_table<'a>(
        &self,
        table: &impl Serialize,
        form: Form,
        keys: impl IntoIterator<Item = &'a str>,
    ) -> Result<Released, Refusal> {
        let text = json_text(table);
        if text.len() > MAX_TABLE_BYTES {
            return Err(Refusal::LimitExceeded(
                format!("the answer is over {MAX_TABLE_BYTES} bytes").into(),
            ));
        }
        self.check_keys(keys)
            .map_err(|reason| Refusal::EgressViolation(reason.into()))?;
        Ok(Released {
            text,
            form,
            noisy: self.policy.is_private(),
        })
    }

    /// Checks group keys that come from the table.
    pub fn check_keys<'a>(&self, keys: impl IntoIterator<Item = &'a str>) -> Result<(), String> {
        let keys: Vec<_> = keys.into_iter().collect();
        for key in &keys {
            shape::check_text(key, &self.policy.egress)?;
        }
        self.shield.scan(&keys.into())
    }

    /// Checks names that an agent chose for its outputs. No row is involved, so a refusal
    /// is explained.
    pub fn check_names<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        for name in names {
            self.shield.scan_name(name).map_err(|reason| {
                let message =
                    format!("[LIOP] Egress Security Violation: {reason}. Choose another name");
                Error::new(Code::EgressViolation, message)
            })?;
        }
        Ok(())
    }
}
