//! What `install` and `diff` are asked for, and the Bundle and the spec that come of it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::args::render::{RenderOptions, duration};
use crate::args::source::{Place, is_ssh, is_web};
use crate::args::values::Values;
use crate::installation::handle::{self as installation, API_VERSION, INSTALLED_FOR};
use crate::output::log as terminal;
use kitbag_api::{AdoptionPolicy, BundleSpec, DeletionPolicy, Source, given};
use kitbag_controller::StoredValues;
use kitbag_render::{Plugin, builtin_name};
use kitbag_source::Pulled;
use kitbag_types::Digest;
use kitbag_values::numbers;

#[derive(clap::Args)]
pub struct InstallRequest {
    /// oci://REF, the URL of a .tgz or a git repository, or a chart's name with --repo
    source: String,

    /// The namespace for objects that name none [default: the present one, or else the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// The name that the bundle is told, such as Helm's .Release.Name [default: the present one, or else NAME]
    #[arg(long, value_name = "NAME", value_parser = installation::name)]
    pub release_name: Option<String>,

    /// Let NAME move to another namespace, release name or package, deleting what it has now
    #[arg(long)]
    pub replace: bool,

    /// The bundle's format: helm, registry, plain or a ProvisionerClass [default: detected]
    #[arg(long, value_name = "CLASS")]
    provisioner: Option<String>,

    /// A Secret in the system namespace with the controller's login for the source
    #[arg(long, value_name = "NAME", help_heading = "Registries")]
    pull_secret: Option<String>,

    /// A Secret of cosign keys in the system namespace, one of which must have signed the image
    #[arg(long, value_name = "NAME", help_heading = "Registries")]
    verify_secret: Option<String>,

    /// The query of the source's URL holds no secret, and may be stored in the Bundle
    #[arg(long, help_heading = "Sources")]
    public_query: bool,

    #[command(flatten)]
    pub options: RenderOptions,

    #[command(flatten)]
    values: Values,

    /// Lay the given values over the last ones [default: given values replace them, and none keeps them]
    #[arg(long, conflicts_with = "reset_values", help_heading = "Values")]
    pub reuse_values: bool,

    /// Drop the last values, even if none are given
    #[arg(long, help_heading = "Values")]
    pub reset_values: bool,

    #[command(flatten)]
    policies: Policies,

    #[command(flatten)]
    place: Place,
}

/// Named as the fields of the spec are. One that is not given keeps its value.
#[derive(clap::Args, serde::Serialize)]
#[command(next_help_heading = "Policies (kept from the last install unless given)")]
#[serde(rename_all = "camelCase")]
struct Policies {
    /// Act as this ServiceAccount of the namespace
    #[arg(long = "service-account", value_name = "NAME")]
    service_account_name: Option<String>,

    /// Which existing objects may be taken
    #[arg(long, value_name = "POLICY", ignore_case = true)]
    adoption_policy: Option<AdoptionPolicy>,

    /// What becomes of objects that are pruned or uninstalled
    #[arg(long, value_name = "POLICY", ignore_case = true)]
    deletion_policy: Option<DeletionPolicy>,

    /// An installation that must be ready first; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = installation::name)]
    depends_on: Option<Vec<String>>,

    /// How long the rollout may take before it counts as failed [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = |text: &str| duration(text).map(|_| text.to_owned()))]
    timeout: Option<String>,

    /// Go back to the last healthy revision when an upgrade fails
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    rollback_on_failure: Option<bool>,

    /// Start post-install and post-upgrade hooks only once the objects are healthy
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    wait_before_post_hooks: Option<bool>,

    /// Allow a version below the installed one
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allow_downgrade: Option<bool>,

    /// Change CRDs even where existing resources would suffer
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[serde(rename = "skipCRDUpgradeSafety")]
    skip_crd_upgrade_safety: Option<bool>,
}

/// A request whose source has been fetched and looked at.
pub struct Resolved {
    pub bundle: Value,
    pub class: String,
    pub pulled: Pulled,
    /// `None` for a class that is not built in.
    pub plugin: Option<Arc<Plugin>>,
    /// The name that the bundle gives itself, if its class is built in and its format has one.
    pub package: Option<String>,
    /// Those of the command line.
    pub values: StoredValues,
    /// Fields of the instance's spec. A null is one to remove.
    pub fields: Value,
}

impl Resolved {
    /// Makes an instance into what is asked for. Its values are those of `valuesSecretName` alone.
    pub fn edit(&self, instance: &mut Value) {
        if let Some(spec) = instance["spec"].as_object_mut() {
            spec.extend(self.fields.as_object().cloned().unwrap_or_default());
            spec.retain(|_, value| !value.is_null());
        }
        remove_values(instance);
        // `kubectl apply` and other tools keep a copy of the whole object in an annotation.
        let annotations = instance.pointer_mut("/metadata/annotations");
        let annotations = annotations.and_then(Value::as_object_mut);
        for text in annotations.into_iter().flat_map(|all| all.values_mut()) {
            if let Ok(mut copy) = serde_json::from_str(text.as_str().unwrap_or_default())
                && remove_values(&mut copy)
            {
                *text = copy.to_string().into();
            }
        }
    }
}

/// Returns whether the instance had any.
fn remove_values(instance: &mut Value) -> bool {
    let Some(spec) = instance.get_mut("spec").and_then(Value::as_object_mut) else {
        return false;
    };
    spec.remove("configIntegers");
    spec.remove("config").is_some()
}

impl InstallRequest {
    /// `present` is the installation's Bundle, or null.
    pub async fn resolve(&self, name: &str, present: &Value) -> Result<Resolved> {
        let source = self.source()?;
        let secret = self.secret(&source, &present["spec"]);
        self.check_access(&source, secret)?;
        self.check_query(&source, &present["spec"])?;
        let (mut config, integers) = self.values.merged()?.into_parts();
        numbers::normalize(&mut config);
        let pulled = self.place.fetch(&source, &self.options.images()?).await?;
        let present_class = present["spec"]["provisionerClassName"].as_str();
        let custom = present_class.filter(|class| builtin_name(class).is_none());
        let (class, plugin) = self.class(self.provisioner.as_deref().or(custom), &pulled)?;
        let inspected = plugin.as_ref().map(|it| it.inspect(pulled.files.clone()));
        let package = inspected.transpose()?.and_then(|metadata| metadata.package);

        let bundle = self.bundle(name, &class, source, secret, &pulled, present);

        let mut fields = serde_json::Map::new();
        fields.extend(
            json!(self.policies)
                .as_object()
                .cloned()
                .unwrap_or_default(),
        );
        fields.insert("installNamespace".into(), json!(self.namespace));
        fields.insert("releaseName".into(), json!(self.release_name));
        fields.retain(|_, value| !value.is_null());
        let mut fields = Value::Object(fields);
        fields["bundleName"] = bundle["metadata"]["name"].clone();
        fields["valuesSecretName"] = Value::Null;
        fields["provisionerClassName"] = Value::Null;
        fields["pinnedRevision"] = Value::Null;
        Ok(Resolved {
            bundle,
            class,
            pulled,
            plugin,
            package,
            values: StoredValues { config, integers },
            fields,
        })
    }

    fn bundle(
        &self,
        name: &str,
        class: &str,
        source: Source,
        secret: Option<&str>,
        pulled: &Pulled,
        present: &Value,
    ) -> Value {
        let present_class = present["spec"]["provisionerClassName"].as_str();
        // A git source has room for a commit or a tag, and the tag tells the bundle's version.
        // The commit then goes into the name, so that a tag which has moved gets another Bundle.
        let (source, unpinned) = match git_tag(&source) {
            Some(_) => (source, pulled.revision.as_str()),
            None => (source.pinned(&pulled.revision), ""),
        };
        let spec = self.bundle_spec(class, source, secret, &present["spec"]);
        let is_present = present["status"]["digest"] == pulled.digest.to_string()
            && present_class.map(|class| builtin_name(class).unwrap_or(class)) == Some(class)
            && present["spec"]["verify"] == spec["verify"]
            && same_source(&present["spec"], &spec, &pulled.revision);
        // Another Bundle of the same content would be rendered anew, random values and all.
        if is_present {
            json!({"apiVersion": API_VERSION, "kind": "Bundle", "metadata": {"name": present["metadata"]["name"]}, "spec": present["spec"]})
        } else {
            let hash = Digest::of(format!("{spec}{unpinned}").as_bytes()).hex();
            let metadata =
                json!({"name": format!("{name}-{}", &hash[..10]), "labels": {INSTALLED_FOR: name}});
            json!({"apiVersion": API_VERSION, "kind": "Bundle", "metadata": metadata, "spec": spec})
        }
    }

    fn source(&self) -> Result<Source> {
        let source = self.place.source(&self.source)?.with_context(|| {
            format!("the controller fetches bundles from a server; put {0} in a registry with `kitbag push {0} oci://REF` and name that, or name a chart's repository with --repo", self.source)
        })?;
        let web_url = source.url().filter(|url| is_web(url));
        ensure!(
            !web_url.is_some_and(|url| authority(url).contains('@')),
            "a login in the URL would be stored in the Bundle for all to read; give --username and --password, and --pull-secret for the controller"
        );
        ensure!(
            source.image.is_some() || self.verify_secret.as_ref().is_none_or(String::is_empty),
            "--verify-secret needs oci://REF, since only images are signed"
        );
        Ok(source)
    }

    fn class(&self, named: Option<&str>, pulled: &Pulled) -> Result<(String, Option<Arc<Plugin>>)> {
        let runtime = self.options.runtime()?;
        let class = match named {
            Some(class) => builtin_name(class).unwrap_or(class),
            None => runtime.detect_class(&pulled.files)?.0,
        };
        let plugin = runtime.builtin(class).transpose()?;
        ensure!(
            plugin.is_some() || installation::name(class).is_ok(),
            "{class:?} is not the name of a provisioner class"
        );
        Ok((class.into(), plugin))
    }

    /// The Secret with the controller's login: the one that is given, or else the present one.
    fn secret<'a>(&'a self, source: &Source, present: &'a Value) -> Option<&'a str> {
        // Docker's credentials name their own hosts, but a plain login would go to any.
        let same_server = source_of(present)
            .is_some_and(|before| before.url().map(authority) == source.url().map(authority));
        let kept = secret_of(present).filter(|_| same_server);
        (self.pull_secret.as_deref().or(kept)).filter(|name| !name.is_empty())
    }

    /// The controller has none of this user's logins, and a Bundle keeps no secret.
    fn check_access(&self, source: &Source, secret: Option<&str>) -> Result<()> {
        ensure!(
            secret.is_some() || !is_ssh(source),
            "the controller needs its own key for SSH; give --pull-secret, a Secret in the system namespace with ssh-privatekey and ssh-knownhosts"
        );
        if secret.is_none() && self.place.has_login() {
            terminal::say(
                "warning",
                "--username and --password serve only this command; if the server wants a login, give the controller one with --pull-secret",
            );
        }
        Ok(())
    }

    /// A query often is a token. One that the present Bundle has is no news to its readers.
    fn check_query(&self, source: &Source, present: &Value) -> Result<()> {
        let query = |source: &Source| Some(source.url()?.split_once('?')?.1.to_owned());
        let (asked, stored) = (query(source), source_of(present).as_ref().and_then(query));
        ensure!(
            self.public_query || asked.is_none() || asked == stored,
            "the URL's query would be stored in the Bundle for all to read; if it holds no token, give --public-query; otherwise log in with --username and --password, and --pull-secret for the controller, or put the bundle in a registry with `kitbag push`"
        );
        Ok(())
    }

    fn bundle_spec(
        &self,
        class: &str,
        mut source: Source,
        secret: Option<&str>,
        present: &Value,
    ) -> Value {
        // No flag sets a registry's CA, so it is kept for as long as the registry is.
        if let Some((image, before)) =
            (source.image.as_mut()).zip(source_of(present).and_then(|it| it.image))
            && image.reference.split('/').next() == before.reference.split('/').next()
        {
            image.certificate_data = before.certificate_data;
        }
        let mut spec = json!({"provisionerClassName": class, "source": source});
        if let Some(secret) = secret {
            let kind = json!(source.kind);
            let fields = &mut spec["source"][kind.as_str().unwrap_or_default()];
            match source.image {
                Some(_) => fields["pullSecret"] = secret.into(),
                None => fields["auth"]["secret"] = json!({"name": secret}),
            }
        }
        let kept_keys = present["verify"]["secretName"].as_str();
        if let Some(secret) =
            (self.verify_secret.as_deref().or(kept_keys)).filter(|name| !name.is_empty())
        {
            spec["verify"] = json!({"secretName": secret});
        }
        spec
    }
}

pub fn source_of(spec: &Value) -> Option<Source> {
    let spec = serde_json::from_value::<BundleSpec>(spec.clone()).ok()?;
    Some(spec.source())
}

fn git_tag(source: &Source) -> Option<&str> {
    given(&source.git.as_ref()?.reference.tag)
}

/// Whether two Bundles' specs fetch a revision from the same place, in the same way. An image's
/// digest is its place, so that a second tag for it changes nothing.
fn same_source(one: &Value, other: &Value, revision: &str) -> bool {
    (source_of(one).zip(source_of(other))).is_some_and(|(one, other)| {
        if let Some((a, b)) = one.image.as_ref().zip(other.image.as_ref()) {
            return a.pull_secret == b.pull_secret && one.is_insecure() == other.is_insecure();
        }
        git_tag(&one) == git_tag(&other) && one.pinned(revision) == other.pinned(revision)
    })
}

/// The Secret with the login for the source of a Bundle's spec.
fn secret_of(spec: &Value) -> Option<&str> {
    let fields = &spec["source"][spec["source"]["type"].as_str()?];
    (fields["pullSecret"].as_str()).or(fields["auth"]["secret"]["name"].as_str())
}

/// A URL up to its path: the scheme, any login, the host and the port.
fn authority(url: &str) -> &str {
    let start = url.find("://").map_or(0, |at| at + 3);
    let end = url[start..].find(['/', '?', '#']);
    end.map_or(url, |end| &url[..start + end])
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        request: InstallRequest,
    }

    /// These names are stored in clusters and in the output of `install --dry-run`.
    #[test]
    fn generated_bundle_names_never_change() {
        let pulled = Pulled {
            digest: Digest::of(b""),
            revision: "r1".into(),
            version: None,
            files: Default::default(),
        };
        for (flags, name) in [
            ("oci://a.test/b:1", "shop-36c7460355"),
            (
                "oci://a.test/b:1 --pull-secret p --verify-secret v",
                "shop-c1b7f84cf2",
            ),
            ("b --repo https://a.test", "shop-1d9656bf58"),
            (
                "https://a.test/b.tgz --pull-secret p --insecure-skip-tls-verify",
                "shop-1ea72ecd0c",
            ),
            (
                "https://a.test/b.git --branch main --directory d",
                "shop-8b02b568e6",
            ),
            ("https://a.test/b.git --tag v1", "shop-172fa34f49"),
        ] {
            let request =
                Command::parse_from(["install"].into_iter().chain(flags.split(' '))).request;
            let source = request.source().unwrap();
            let secret = request.secret(&source, &Value::Null);
            let bundle = request.bundle("shop", "helm", source, secret, &pulled, &Value::Null);
            assert_eq!(bundle["metadata"]["name"], name, "{flags}");
        }
    }
}
