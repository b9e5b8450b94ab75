//! The versions of JSON Schema.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Draft {
    V4,
    V6,
    V7,
    V2019,
    V2020,
}

/// The draft from which on a keyword means something.
pub fn introduced(keyword: &[u8]) -> Draft {
    match keyword {
        b"const" | b"contains" | b"propertyNames" => Draft::V6,
        b"if" => Draft::V7,
        b"dependentRequired" | b"dependentSchemas" | b"$recursiveRef" => Draft::V2019,
        b"prefixItems" | b"$dynamicRef" => Draft::V2020,
        _ => Draft::V4,
    }
}
