//! The two Go libraries through which Helm writes YAML.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// sigs.k8s.io/yaml: the value goes to JSON, and from there through go-yaml v2.
    ThroughJson,
    /// go-yaml v3 with an indent of two.
    Pretty,
}
