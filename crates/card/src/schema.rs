//! A compiled schema. It fills in defaults and validates, and never rewrites what the caller sent.

use jsonschema::Validator;
use reach_json::{Faults, Limits, Tree, clip};
use serde_json::Value;

use crate::{
    Field, Violation,
    defaults::{drop_unfit_defaults, with_defaults},
    field::fields,
    short_form,
    violation::{describe, place_of_pointer},
};

/// A schema in either form, ready to use. No `$ref` is ever fetched.
#[derive(Debug)]
pub struct Schema {
    validator: Validator,
    fields: Vec<Field>,
    /// A reason for each default that its own field refuses. Such defaults are never filled in.
    unfit_defaults: Vec<String>,
}

/// How many of a value's faults a message lists.
const MAX_LISTED: usize = 5;
/// From this size on only the first fault is reported, since listing more costs far more than finding one.
const LARGE_VALUE_BYTES: usize = 65_536;

/// How a schema is written.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Short,
    JsonSchema,
}

impl Schema {
    /// Compiles the schema at `place`, or adds to `faults`.
    pub fn compile(text: &str, place: &str, faults: &mut Faults) -> Option<Self> {
        let written = match parse(text) {
            Ok(written) => written,
            Err(message) => {
                faults.add(place, message);
                return None;
            }
        };
        let is_short = written.as_object().is_some_and(|keys| !keys.is_empty() && short_form::is_short(keys));
        let form = if is_short { Form::Short } else { Form::JsonSchema };
        let faults_before = faults.len();
        let schema = match written {
            Value::Object(keys) if keys.is_empty() => Value::Bool(true),
            Value::Object(keys) if form == Form::Short => short_form::expand(keys, place, faults),
            schema => schema,
        };
        if faults.len() > faults_before {
            return None;
        }
        let validator = build_validator(&schema, form, place, faults)?;
        let tree = Tree::new(text);
        let properties = match form {
            Form::Short => Some(&tree),
            Form::JsonSchema => tree.get("properties"),
        };
        let mut fields = fields(&schema, properties);
        let unfit_defaults = drop_unfit_defaults(&validator, &mut fields, &[]);
        Some(Self { validator, fields, unfit_defaults })
    }

    /// A schema in either form, as JSON Schema.
    pub fn json_schema(text: &str, faults: &mut Faults) -> Option<Value> {
        match parse(text).ok()? {
            Value::Object(keys) if short_form::is_short(&keys) => Some(short_form::expand(keys, "", faults)),
            schema => Some(schema),
        }
    }

    /// The top-level fields.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Fills in defaults, then validates. Gives the new text, or `None` if `payload` is to be used as it is.
    pub fn admit(&self, payload: &str) -> Result<Option<String>, Violation> {
        let Some(filled) = with_defaults(&self.fields, &Tree::new(payload)) else {
            return self.validate(payload).map(|()| None);
        };
        match self.validate(&filled) {
            Ok(()) => Ok(Some(filled)),
            // A default can clash with what the caller sent, as under `oneOf`. That is not the caller's fault.
            Err(_) if self.validate(payload).is_ok() => Ok(None),
            Err(violation) => Err(violation),
        }
    }

    pub(crate) fn unfit_defaults(&self) -> &[String] {
        &self.unfit_defaults
    }

    /// Validates JSON text as it is.
    pub fn validate(&self, text: &str) -> Result<(), Violation> {
        let unreadable = |error| Violation { field: String::new(), message: format!("it cannot be checked: {error}") };
        let value: Value = serde_json::from_str(text).map_err(unreadable)?;
        let Err(first) = self.validator.validate(&value) else { return Ok(()) };
        let mut violation = describe(&first);
        if text.len() < LARGE_VALUE_BYTES {
            let errors = self.validator.iter_errors(&value).take(MAX_LISTED);
            let messages: Vec<String> = errors.map(|error| describe(&error).message).collect();
            violation.message = messages.join("; ");
        }
        Err(violation)
    }
}

/// The error completes a sentence about the schema.
fn parse(text: &str) -> Result<Value, String> {
    reach_json::check(text, Limits::PAYLOAD).map_err(|invalid| invalid.to_string())?;
    serde_json::from_str(text).map_err(|error| format!("cannot be read: {error}"))
}

fn build_validator(schema: &Value, form: Form, place: &str, faults: &mut Faults) -> Option<Validator> {
    let error = match jsonschema::options().offline().build(schema) {
        Ok(validator) => return Some(validator),
        Err(error) => error,
    };
    let mut pointer = error.instance_path().as_str();
    if form == Form::Short {
        // Expanding the short form added this level, which the user never wrote.
        pointer = pointer.strip_prefix("/properties").unwrap_or(pointer);
    }
    let message = format!("is not a valid schema: {}", clip(&error.to_string(), 300));
    faults.add(place_of_pointer(place, pointer), message);
    None
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn compile(text: &str) -> Result<Schema, String> {
        let mut faults = Faults::default();
        Schema::compile(text, "schema", &mut faults).ok_or_else(|| faults.to_string())
    }

    #[test]
    fn the_two_forms_are_told_apart() {
        let cases: [(&str, &[&str]); 6] = [
            (r#"{"type": {"type": "string"}, "items": {}, "title": {}}"#, &["type", "items", "title"]),
            (r#"{"properties": {"type": "object", "required": true}}"#, &["properties"]),
            (r#"{"properties": {"url": {"type": "string"}, "any": true}}"#, &["url", "any"]),
            (r#"{"type": "object", "items": {"type": "string"}}"#, &[]),
            (r#"{"required": ["url"]}"#, &["url"]),
            ("{}", &[]),
        ];
        for (text, names) in cases {
            let schema = compile(text).unwrap();
            assert_eq!(schema.fields().iter().map(|field| &field.name).collect::<Vec<_>>(), names, "{text}");
        }
    }

    #[test]
    fn defaults_are_added_and_the_rest_keeps_its_spelling() {
        let schema = r#"{"n": {"default": 1.50}, "o": {"type": "object", "properties": {"k": {"default": 2}}}}"#;
        let admit = |payload| compile(schema).unwrap().admit(payload).unwrap();
        assert_eq!(admit(r#"{"z":1e2,"o":{}}"#).unwrap(), r#"{"z":1e2,"o":{"k":2},"n":1.50}"#);
        assert_eq!(admit(r#"{ "n": null }"#), None);
    }

    #[test]
    fn a_default_that_clashes_with_the_payload_is_left_out() {
        let schema =
            r#"{"properties": {"page": {"default": 1}, "cursor": {}}, "not": {"required": ["page", "cursor"]}}"#;
        assert_eq!(compile(schema).unwrap().admit(r#"{"cursor": "c"}"#), Ok(None));
    }

    #[test]
    fn a_violation_names_its_field() {
        let short = r#"{"url": {"type": "string", "required": true}, "tags": {"items": {"type": "integer"}}}"#;
        let closed = r#"{"properties": {"a": {}}, "additionalProperties": false}"#;
        let cases = [
            (short, "{}", "url", "`url` is required"),
            (short, r#"{"url": 5}"#, "url", r#"`url`: 5 is not of type "string""#),
            (short, r#"{"url": "", "tags": [7.0, "x"]}"#, "tags[1]", r#"`tags[1]`: "x" is not of type "integer""#),
            (short, "[]", "", r#"[] is not of type "object""#),
            (closed, r#"{"b": 1}"#, "b", "`b` is not a known field"),
        ];
        for (schema, payload, field, message) in cases {
            let violation = compile(schema).unwrap().admit(payload).unwrap_err();
            assert_eq!((violation.field.as_str(), violation.message.as_str()), (field, message));
        }
    }

    #[test]
    fn a_broken_schema_is_refused_with_its_place() {
        let cases = [
            (r#"{"url": {"requried": true}}"#, "schema.url.requried: unknown key; did you mean `required`?"),
            (r#"{"url": "string"}"#, "schema.url: must describe a field"),
            (r#"{"url": {"required": "yes"}}"#, "schema.url.required: must be true or false"),
            (r#"{"url": {"minLength": "x"}}"#, "schema.url.minLength: is not a valid schema"),
            (r#"{"$ref": "other.json"}"#, "schema: is not a valid schema"),
            ("[1]", "schema: is not a valid schema"),
        ];
        for (text, start) in cases {
            let fault = compile(text).unwrap_err();
            assert!(fault.starts_with(start), "{fault}");
        }
    }

    fn schema_like() -> impl Strategy<Value = Value> {
        let words = ["type", "properties", "required", "items", "default", "$ref", "#", "array", "object", "a", "not"];
        let word = move || prop::sample::select(words.to_vec());
        let leaf = prop_oneof![word().prop_map(Value::from), any::<bool>().prop_map(Value::from), Just(Value::Null)];
        leaf.prop_recursive(4, 24, 3, move |inner| {
            prop_oneof![
                1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                4 => prop::collection::vec((word(), inner), 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

        #[test]
        fn any_schema_is_refused_with_a_reason_or_admits_only_what_it_validates(schema in schema_like(), payload in schema_like()) {
            match compile(&schema.to_string()) {
                Err(reason) => prop_assert!(reason.starts_with("schema")),
                Ok(schema) => if let Ok(filled) = schema.admit(&payload.to_string()) {
                    prop_assert_eq!(schema.validate(&filled.unwrap_or(payload.to_string())), Ok(()));
                },
            }
        }
    }
}
