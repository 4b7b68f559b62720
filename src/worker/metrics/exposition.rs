//! A set of figures in Prometheus's text format 0.0.4, which node_exporter's textfile collector reads too.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

/// Labels and a value.
pub type Sample = (Vec<(&'static str, String)>, f64);

pub fn sample<const N: usize>(labels: [(&'static str, &str); N], value: f64) -> Sample {
    (labels.map(|(name, word)| (name, word.to_owned())).into(), value)
}

#[derive(Debug, Default)]
pub struct Exposition(Vec<Metric>);

#[derive(Debug)]
struct Metric {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    samples: Vec<Sample>,
}

impl Exposition {
    pub fn gauge(&mut self, name: &'static str, help: &'static str, value: f64) {
        self.gauges(name, help, [sample([], value)]);
    }

    pub fn gauges(&mut self, name: &'static str, help: &'static str, samples: impl IntoIterator<Item = Sample>) {
        self.0.push(Metric { name, help, kind: MetricType::Gauge, samples: samples.into_iter().collect() });
    }

    /// `_total` is added to the name.
    pub fn counters(&mut self, name: &'static str, help: &'static str, samples: impl IntoIterator<Item = Sample>) {
        self.0.push(Metric { name, help, kind: MetricType::Counter, samples: samples.into_iter().collect() });
    }

    pub fn into_text(self) -> String {
        let (mut registry, mut text) = (Registry::with_prefix("sessionwarden"), String::new());
        registry.register_collector(Box::new(self));
        prometheus_text::encode(&mut text, &registry).expect("writing to a string cannot fail");
        text
    }
}

impl Collector for Exposition {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for metric in self.0.iter().filter(|metric| !metric.samples.is_empty()) {
            let mut family = encoder.encode_descriptor(metric.name, metric.help, None, metric.kind)?;
            for (labels, value) in &metric.samples {
                let series = family.encode_family(labels)?;
                match metric.kind {
                    MetricType::Counter => ConstCounter::new(*value).encode(series)?,
                    _ => ConstGauge::new(*value).encode(series)?,
                }
            }
        }
        Ok(())
    }
}
