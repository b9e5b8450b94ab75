//! `$id`, `$ref` and anchors. Nothing is fetched: a plugin has no network.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use kitbag_gotmpl::{Map, Value};
use percent_encoding::percent_decode_str;
use rustc_hash::FxHashMap;

use super::draft::Draft;
use super::error::Broken;

/// The address that Helm gives the file.
const BASE: &str = "file:///values.schema.json";

/// The nearest enclosing schema that has an address.
#[derive(Clone)]
pub struct Scope {
    address: Rc<str>,
    resource: Value,
    pub draft: Draft,
}

/// The schemas that have an address or an anchor, by `address#anchor`.
type Index = FxHashMap<String, (Value, Scope)>;

fn text(schema: &Map, keyword: &str) -> Option<String> {
    match schema.get(keyword)? {
        Value::String(text) => Some(text.to_string()),
        _ => None,
    }
}

fn declared_draft(schema: &Value) -> Option<Draft> {
    let address = text(schema.as_map().ok()?, "$schema")?;
    let drafts = [
        ("draft-04", Draft::V4),
        ("draft-06", Draft::V6),
        ("draft-07", Draft::V7),
        ("2019-09", Draft::V2019),
    ];
    let named = drafts.into_iter().find(|(name, _)| address.contains(name));
    Some(named.map_or(Draft::V2020, |(_, draft)| draft))
}

impl Scope {
    fn root(schema: &Value) -> Self {
        let file = Self {
            address: BASE.into(),
            resource: schema.clone(),
            draft: declared_draft(schema).unwrap_or(Draft::V2020),
        };
        file.enter(schema)
    }

    fn id(&self, schema: &Map) -> Option<String> {
        let id = text(schema, if self.draft == Draft::V4 { "id" } else { "$id" })?;
        (self.draft >= Draft::V2019 || !schema.contains_key("$ref")).then_some(id)
    }

    /// The scope inside `schema`.
    pub fn enter(&self, schema: &Value) -> Self {
        let entered = |map: &Map| {
            let id = self.id(map)?;
            let is_new = !matches!(&self.resource, Value::Map(own) if own.is_same(map))
                || &*self.address == BASE;
            let (address, _) = split(&id);
            (is_new && !address.is_empty()).then(|| Self {
                address: join(&self.address, address).into(),
                resource: schema.clone(),
                draft: declared_draft(schema).unwrap_or(self.draft),
            })
        };
        match schema {
            Value::Map(map) => entered(map).unwrap_or_else(|| self.clone()),
            _ => self.clone(),
        }
    }

    fn follow(&self, pointer: &str) -> Option<(Value, Self)> {
        let mut steps = pointer.split('/').skip(1);
        steps.try_fold(
            (self.resource.clone(), self.clone()),
            |(value, scope), step| {
                let next = match &value {
                    Value::Map(map) => map.get(step.replace("~1", "/").replace("~0", "~"))?,
                    Value::List(items) => items.get(step.parse::<usize>().ok()?)?.clone(),
                    _ => return None,
                };
                let scope = scope.enter(&next);
                Some((next, scope))
            },
        )
    }

    fn collect(&self, value: &Value, index: &mut Index) {
        let map = match value {
            Value::Map(map) => map,
            Value::List(items) => return items.iter().for_each(|item| self.collect(item, index)),
            _ => return,
        };
        let scope = self.enter(value);
        let id = self.id(map).map(|id| split(&id).1.to_owned());
        for anchor in [id, text(map, "$anchor"), text(map, "$dynamicAnchor")]
            .iter()
            .flatten()
        {
            let entry = index.entry(format!("{}#{anchor}", scope.address));
            entry.or_insert_with(|| (value.clone(), scope.clone()));
        }
        (map.entries().values()).for_each(|inner| scope.collect(inner, index));
    }
}

/// Resolves the references of one schema file.
pub struct References {
    pub root: Scope,
    /// The addresses that Helm would have downloaded.
    pub unfetched: RefCell<BTreeSet<String>>,
    /// This is built when a reference first needs it.
    index: OnceCell<Index>,
}

impl References {
    pub fn new(schema: &Value) -> Self {
        Self {
            root: Scope::root(schema),
            unfetched: RefCell::default(),
            index: OnceCell::new(),
        }
    }

    /// The schema that a reference means, or `None` for one that Helm would download.
    pub fn resolve(
        &self,
        reference: &str,
        scope: &Scope,
    ) -> Result<Option<(Value, Scope)>, Broken> {
        let (address, fragment) = split(reference);
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        let address = join(&scope.address, address);
        let resource = if address == *scope.address {
            Some(scope)
        } else if address == BASE || address == *self.root.address {
            Some(&self.root)
        } else {
            self.find(&address, "").map(|(_, scope)| scope)
        };
        let target = match resource {
            None if !address.starts_with("file:") => {
                self.unfetched.borrow_mut().insert(address);
                return Ok(None);
            }
            None => None,
            Some(scope) if fragment.is_empty() || fragment.starts_with('/') => {
                scope.follow(&fragment)
            }
            Some(scope) => self.find(&scope.address, &fragment).cloned(),
        };
        (target.map(Some)).ok_or_else(|| Broken::Reference(reference.into()))
    }

    fn find(&self, address: &str, anchor: &str) -> Option<&(Value, Scope)> {
        let index = self.index.get_or_init(|| {
            let mut index = Index::default();
            self.root.collect(&self.root.resource, &mut index);
            index
        });
        index.get(&format!("{address}#{anchor}"))
    }
}

fn split(reference: &str) -> (&str, &str) {
    reference.split_once('#').unwrap_or((reference, ""))
}

/// Resolves a relative address.
fn join(base: &str, relative: &str) -> String {
    if relative.is_empty() {
        return base.into();
    }
    let has_scheme = relative
        .split('/')
        .next()
        .is_some_and(|first| first.contains(':'));
    let Some((scheme, rest)) = base.split_once("://").filter(|_| !has_scheme) else {
        return relative.into();
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let mut parts: Vec<_> = path.split('/').collect();
    parts.truncate(if relative.starts_with('/') {
        0
    } else {
        parts.len() - 1
    });
    for part in relative.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("{scheme}://{authority}/{}", parts.join("/"))
}
