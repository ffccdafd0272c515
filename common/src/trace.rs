//! W3C trace context, which follows an order from its request into the worker.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::SystemTime;

use anyhow::Context as _;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;

use crate::settings::Secret;

static PROVIDER: OnceLock<SdkTracerProvider> = OnceLock::new();

/// Call it before the runtime starts: the exporter has a blocking client and a thread of its own.
pub fn export_to(endpoint: &Secret, service: &'static str) -> anyhow::Result<()> {
    let exporter = SpanExporter::builder().with_http().with_endpoint(endpoint.expose()).build().ok();
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter.context("setting log.otlp_endpoint: not an HTTP URL")?)
        .with_resource(Resource::builder().with_service_name(service).build());
    PROVIDER.get_or_init(|| provider.build());
    Ok(())
}

pub fn flush() {
    PROVIDER.get().map(SdkTracerProvider::shutdown);
}

/// A step of a trace that a caller began. It is exported when dropped, if the caller sampled it.
pub struct Span(Context);

impl Span {
    /// `None` if the header is not valid.
    pub fn continuing(traceparent: &str, name: &'static str, kind: Kind, start: SystemTime) -> Option<Self> {
        let header = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
        let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &header);
        if !parent.span().span_context().is_valid() {
            return None;
        }
        let Some(tracer) = PROVIDER.get().map(|provider| provider.tracer("doorbuster")) else {
            return Some(Self(parent));
        };
        let kind = if kind == Kind::Request { SpanKind::Server } else { SpanKind::Consumer };
        let span =
            tracer.span_builder(name).with_kind(kind).with_start_time(start).start_with_context(&tracer, &parent);
        Some(Self(parent.with_span(span)))
    }

    pub fn note(&self, key: &'static str, value: impl ToString) {
        self.0.span().set_attribute(KeyValue::new(key, value.to_string()));
    }

    pub fn is_sampled(&self) -> bool {
        self.0.span().span_context().is_sampled()
    }

    pub fn trace_id(&self) -> String {
        self.0.span().span_context().trace_id().to_string()
    }

    /// The header for the next step.
    pub fn traceparent(&self) -> Option<String> {
        let mut header = HashMap::new();
        TraceContextPropagator::new().inject_context(&self.0, &mut header);
        header.remove("traceparent")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Request,
    Record,
}
