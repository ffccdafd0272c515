//! The parts of an OpenAPI document that every operation shares.

use serde_json::{Value, json};

/// Adds the bearer schemes, and the problem as the answer to whatever is not a success.
pub fn finish_spec(spec: utoipa::openapi::OpenApi, schemes: &[(&str, &str)]) -> String {
    let mut spec = serde_json::to_value(spec).expect("JSON");
    for (name, description) in schemes {
        spec["components"]["securitySchemes"][name] =
            json!({"type": "http", "scheme": "bearer", "description": description});
    }
    let content = json!({"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}});
    let retry_after = json!({"Retry-After": {"description": "Seconds to wait", "schema": {"type": "integer"}}});
    let paths = spec["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for operation in paths.filter_map(Value::as_object_mut).flat_map(|path| path.values_mut()) {
        let responses = &mut operation["responses"];
        responses["4XX"] =
            json!({"description": "Refused; `code` says why", "content": content, "headers": retry_after});
        responses["503"] = json!({"description": "Try again", "content": content, "headers": retry_after});
    }
    spec.to_string()
}
