//! Lays the user's values over the defaults of a chart and its subcharts.
//!
//! Maps are references here as they are in Go. Which of them get copied and which get shared is
//! Helm's choice and shows in the result: tables deep inside `global` are shared between charts.

use kitbag_gotmpl::{Map, Str, Value};
use kitbag_sdk::{Failure, Host};

use crate::chart::Chart;
use crate::values::{self, Path};

const GLOBAL: &str = "global";

/// What a `null` does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nulls {
    /// It deletes the default that it overrides, and one among the defaults is no value at all.
    Delete,
    /// It stays, for a later pass to act on.
    Keep,
}

/// The final `.Values`. Only this pass warns, since the earlier ones meet the same conflicts.
pub fn for_templates(chart: &Chart, config: &Map, host: &dyn Host) -> Result<Map, Failure> {
    Pass(Some(host)).run(chart, config, Nulls::Delete)
}

/// The values of a chart and its subcharts, with `overrides` on top.
pub fn values(chart: &Chart, overrides: &Map, nulls: Nulls) -> Result<Map, Failure> {
    Pass(None).run(chart, overrides, nulls)
}

/// Adds to `target` what it lacks and `source` has, at any depth.
pub fn fill(target: &Map, source: &Map) {
    Pass(None).tables(target, source, &Path::Root, Nulls::Keep);
}

/// One pass over the chart, and where its warnings go.
struct Pass<'a>(Option<&'a dyn Host>);

impl Pass<'_> {
    fn run(&self, chart: &Chart, overrides: &Map, nulls: Nulls) -> Result<Map, Failure> {
        let target = values::copy(overrides).map_err(Failure::new)?;
        self.chart(chart, &target, &Path::Root, nulls)?;
        Ok(target)
    }

    fn chart(
        &self,
        chart: &Chart,
        target: &Map,
        at: &Path<'_>,
        nulls: Nulls,
    ) -> Result<(), Failure> {
        self.defaults(chart, target, at, nulls)?;
        for subchart in &chart.subcharts {
            let name = subchart.name();
            let at = at.key(name.as_bytes());
            let section = match target.get(name) {
                Some(Value::Map(section)) => section,
                None => Map::new(),
                Some(_) => {
                    return Err(Failure::new(format_args!(
                        "the value `{at}` must be a mapping: it holds the values of a subchart"
                    )));
                }
            };
            target.insert(name, section.clone());
            self.globals(&section, target, &at);
            self.chart(subchart, &section, &at, nulls)?;
        }
        Ok(())
    }

    fn defaults(
        &self,
        chart: &Chart,
        target: &Map,
        at: &Path<'_>,
        nulls: Nulls,
    ) -> Result<(), Failure> {
        let defaults = values::copy(&chart.values).map_err(|error| chart.fault(error))?;
        let is_subchart = |key: &Str| {
            chart
                .subcharts
                .iter()
                .any(|c| c.name().as_bytes() == &**key)
        };
        for (key, default) in defaults.snapshot() {
            match (target.get(&key), &default) {
                (None, Value::Nil) if nulls == Nulls::Delete => {}
                (None, _) => {
                    if let (Value::Map(table), Nulls::Delete) = (&default, nulls) {
                        drop_nulls(table);
                    }
                    target.insert(key, default);
                }
                (Some(Value::Nil), _) if nulls == Nulls::Delete => drop(target.remove(&key)),
                (Some(Value::Map(given)), Value::Map(table)) => {
                    // A null for a subchart has yet to meet that chart's own defaults.
                    let nulls = if is_subchart(&key) {
                        Nulls::Keep
                    } else {
                        nulls
                    };
                    if nulls == Nulls::Delete {
                        drop_nulls(table);
                    }
                    self.tables(&given, table, &at.key(&key), nulls);
                }
                (Some(Value::Map(_)), Value::Nil) => {}
                (Some(Value::Map(_)), _) => {
                    self.warn(&at.key(&key), "is a mapping; its default is not")
                }
                (Some(_), _) => {}
            }
        }
        Ok(())
    }

    /// Hands the parent's globals down to a subchart, over those that it has.
    fn globals(&self, section: &Map, parent: &Map, at: &Path<'_>) {
        let at = at.key(GLOBAL.as_bytes());
        let globals = |map: &Map| map.get(GLOBAL).unwrap_or_else(|| Map::new().into());
        let (Value::Map(own), Value::Map(inherited)) = (globals(section), globals(parent)) else {
            return self.warn(&at, "is not passed on, because `global` is not a mapping");
        };
        for (key, value) in inherited.snapshot() {
            match (value, own.get(&key)) {
                (Value::Map(table), existing @ (None | Some(Value::Map(_)))) => {
                    let merged = Map::from(table.entries().clone());
                    if let Some(Value::Map(existing)) = existing {
                        self.tables(&merged, &existing, &at.key(&key), Nulls::Keep);
                    }
                    own.insert(key, merged);
                }
                (Value::Map(_), _) | (_, Some(Value::Map(_))) => {
                    self.warn(
                        &at.key(&key),
                        "is not inherited: only one side is a mapping",
                    );
                }
                (value, _) => own.insert(key, value),
            }
        }
        section.insert(GLOBAL, own);
    }

    fn tables(&self, target: &Map, source: &Map, at: &Path<'_>, nulls: Nulls) {
        if target.is_same(source) {
            return;
        }
        for (key, default) in source.snapshot() {
            match (target.get(&key), default) {
                (None, default) => target.insert(key, default),
                (Some(_), Value::Nil) => {}
                (Some(Value::Nil), _) if nulls == Nulls::Delete => drop(target.remove(&key)),
                (Some(Value::Nil), _) => {}
                (Some(Value::Map(given)), Value::Map(table)) => {
                    self.tables(&given, &table, &at.key(&key), nulls);
                }
                (Some(Value::Map(_)), _) => {
                    self.warn(&at.key(&key), "is a mapping; its default is not")
                }
                (Some(_), Value::Map(_)) => {
                    self.warn(&at.key(&key), "is not a mapping; its default is")
                }
                (Some(_), _) => {}
            }
        }
    }

    fn warn(&self, at: &Path<'_>, problem: &str) {
        if let Some(host) = self.0 {
            host.warn(&format!("the value `{at}` {problem}"));
        }
    }
}

fn drop_nulls(table: &Map) {
    table.entries_mut().retain(|_, value| {
        if let Value::Map(inner) = value {
            drop_nulls(inner);
        }
        !value.is_nil()
    });
}
