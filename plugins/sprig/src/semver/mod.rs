//! Versions and ranges as Masterminds/semver reads them, which is looser than the specification.

use std::cmp::Ordering;

use kitbag_gotmpl::Param::{self, String};
use kitbag_gotmpl::{Context, Function, Kind, Object, Type, Value};

pub use kitbag_semver::{Constraints, Error, Version};

type Outcome<T = Value> = kitbag_gotmpl::Result<T>;

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("semver", &[String], |_, a| parse(&a[0].as_text()?)),
    Function::new("semverCompare", &[String, String], satisfies),
];

static VERSION: Type = Type::new("*semver.Version", Kind::Pointer).with_methods(&METHODS);
static OTHER: [Param; 1] = [Param::Of(&VERSION)];

#[rustfmt::skip]
static METHODS: [Function; 18] = [
    Function::new("Major", &[], |_, a| Ok(Value::Uint64(this(a)?.major))),
    Function::new("Minor", &[], |_, a| Ok(Value::Uint64(this(a)?.minor))),
    Function::new("Patch", &[], |_, a| Ok(Value::Uint64(this(a)?.patch))),
    Function::new("Prerelease", &[], |_, a| Ok(this(a)?.prerelease.as_str().into())),
    Function::new("Metadata", &[], |_, a| Ok(this(a)?.metadata.as_str().into())),
    Function::new("Original", &[], |_, a| Ok(this(a)?.original.as_str().into())),
    Function::new("String", &[], |_, a| Ok(this(a)?.to_string().into())),
    Function::new("Compare", &OTHER, |_, a| Ok(Value::Int(order(a)? as i64))),
    Function::new("Equal", &OTHER, |_, a| Ok(order(a)?.is_eq().into())),
    Function::new("LessThan", &OTHER, |_, a| Ok(order(a)?.is_lt().into())),
    Function::new("LessThanEqual", &OTHER, |_, a| Ok(order(a)?.is_le().into())),
    Function::new("GreaterThan", &OTHER, |_, a| Ok(order(a)?.is_gt().into())),
    Function::new("GreaterThanEqual", &OTHER, |_, a| Ok(order(a)?.is_ge().into())),
    Function::new("IncMajor", &[], |_, a| release(a, |v| [v.major.wrapping_add(1), 0, 0])),
    Function::new("IncMinor", &[], |_, a| release(a, |v| [v.major, v.minor.wrapping_add(1), 0])),
    Function::new("IncPatch", &[], |_, a| release(a, next_patch)),
    Function::new("SetPrerelease", &[String], |_, a| relabel(a, |v| &mut v.prerelease)),
    Function::new("SetMetadata", &[String], |_, a| relabel(a, |v| &mut v.metadata)),
];

/// A version as a template's value.
#[derive(Debug)]
struct Semver(Version);

impl Object for Semver {
    fn type_of(&self) -> &'static Type {
        &VERSION
    }

    fn string(&self) -> Option<std::string::String> {
        Some(self.0.to_string())
    }

    fn json(&self) -> Option<Value> {
        Some(self.0.to_string().into())
    }
}

fn parse(text: &str) -> Outcome {
    let version = Version::parse(text).map_err(kitbag_gotmpl::Error::new)?;
    Ok(Value::object(Semver(version)))
}

fn satisfies(_: &Context, args: &[Value]) -> Outcome {
    let constraints = Constraints::parse(&args[0].as_text()?).map_err(kitbag_gotmpl::Error::new)?;
    Ok(constraints
        .matches(&Version::parse(&args[1].as_text()?).map_err(kitbag_gotmpl::Error::new)?)
        .into())
}

fn this(args: &[Value]) -> Outcome<&Version> {
    Ok(&args[0].as_object::<Semver>()?.0)
}

fn order(args: &[Value]) -> Outcome<Ordering> {
    Ok(this(args)?.cmp(this(&args[1..])?))
}

/// The patch after a prerelease is the release that it led up to.
fn next_patch(version: &Version) -> [u64; 3] {
    let step = version.prerelease.is_empty().into();
    [
        version.major,
        version.minor,
        version.patch.wrapping_add(step),
    ]
}

fn release(args: &[Value], numbers: fn(&Version) -> [u64; 3]) -> Outcome {
    let [major, minor, patch] = numbers(this(args)?);
    derived(this(args)?, &format!("{major}.{minor}.{patch}"))
}

fn relabel(args: &[Value], label: fn(&mut Version) -> &mut std::string::String) -> Outcome {
    let mut version = this(args)?.clone();
    *label(&mut version) = args[1].as_text()?.into();
    derived(&version, &version.to_string())
}

/// A new version, which keeps the `v` of the one that it came from.
fn derived(origin: &Version, text: &str) -> Outcome {
    let prefix = if origin.original.starts_with('v') {
        "v"
    } else {
        ""
    };
    parse(&format!("{prefix}{text}"))
}
