//! Finds the data that hangs on objects which are about to be deleted. Nothing here writes.
//!
//! The garbage collector deletes a claim with its owner, which may be a StatefulSet, a custom
//! resource, or something that an operator made for one. A claim is also of no use without the
//! Secrets that hold its passwords.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;

use crate::engine::Engine;
use kitbag_client::client::Error;
use kitbag_plan::id::{Address, ObjectId, split_api_version};
use kitbag_plan::ownership::is_kept;
use kitbag_plan::workload;

/// How far up a chain of owners is followed.
pub const OWNER_DEPTH: usize = 8;

/// Whether an object is one of those to be deleted.
pub type IsRoot<'a> = &'a (dyn Fn(&ObjectId, &ObjectMeta) -> bool + Sync);

/// What one namespace holds that must outlive the deletion.
#[derive(Default)]
pub struct Data {
    /// Claims and Secrets that the garbage collector would take with a root that is not kept.
    pub dependents: Vec<(Address, ObjectMeta)>,
    /// The names of Secrets, each with that of a claim that it may be needed to open.
    pub secrets: BTreeMap<String, String>,
}

pub enum Owner {
    Present(Address, Box<ObjectMeta>),
    Gone,
    /// The cluster does not serve its kind, so the garbage collector cannot look it up either.
    Unknown,
}

/// A search of one namespace.
pub struct Search<'a> {
    engine: &'a Engine<'a>,
    namespace: &'a str,
    is_root: IsRoot<'a>,
    /// By an owner's uid, the root that it is or depends on.
    roots: HashMap<String, Option<Address>>,
    /// The roots that are marked `keep`.
    kept: HashSet<ObjectId>,
}

impl<'a> Search<'a> {
    pub fn new(engine: &'a Engine<'a>, namespace: &'a str, is_root: IsRoot<'a>) -> Self {
        Self {
            engine,
            namespace,
            is_root,
            roots: HashMap::new(),
            kept: HashSet::new(),
        }
    }

    /// `claims` are those of the namespace that are to stay. `candidates` may be roots.
    pub async fn data(
        &mut self,
        claims: Vec<ObjectMeta>,
        candidates: &[&Address],
    ) -> Result<Data, Error> {
        let (engine, mut data) = (self.engine, Data::default());
        let names: Vec<_> = claims
            .iter()
            .filter_map(|claim| claim.name.clone())
            .collect();
        // Each root that has data, with one of its claims.
        let mut holders = BTreeMap::new();
        for claim in claims {
            if let Some(root) = self.root_of(&claim, OWNER_DEPTH).await? {
                let address = self.address("PersistentVolumeClaim", &claim);
                let name = address.id.name.clone();
                data.dependents
                    .extend((!self.kept.contains(&root.id)).then_some((address, claim)));
                holders.insert(root.id.clone(), (root, name));
            }
        }

        for (root, address) in self.workloads(candidates).await? {
            let Some((_, workload)) = engine.locate(&address).await? else {
                continue;
            };
            let (id, spec) = (&address.id, workload.spec());
            if (root != address || (self.is_root)(id, &workload.metadata))
                && let Some(claim) = names.iter().find(|name| workload::mounts(id, &spec, name))
            {
                data.add_secrets(workload::secret_names(id, &spec), claim);
                holders.insert(root.id.clone(), (root, claim.clone()));
            }
        }
        if holders.is_empty() {
            return Ok(data);
        }

        for (root, claim) in holders
            .values()
            .filter(|(root, _)| workload::is_operated(&root.id))
        {
            if let Some((_, resource)) = engine.locate(root).await? {
                data.add_secrets(workload::secret_names(&root.id, &resource.spec()), claim);
            }
        }
        // An operator need not mount the passwords that it generates, so all of its Secrets stay.
        for secret in self
            .list(&Address::core("Secret", self.namespace, ""))
            .await?
        {
            let address = self.address("Secret", &secret);
            if !(self.is_root)(&address.id, &secret)
                && let Some(root) = self.root_of(&secret, OWNER_DEPTH).await?
                && !self.kept.contains(&root.id)
                && (holders.contains_key(&root.id) || data.secrets.contains_key(&address.id.name))
            {
                data.dependents.push((address, secret));
            }
        }
        Ok(data)
    }

    /// The workloads among the candidates and those that operators made for one, each with its root.
    async fn workloads(
        &mut self,
        candidates: &[&Address],
    ) -> Result<Vec<(Address, Address)>, Error> {
        let is_here = |it: &ObjectId| it.namespace == self.namespace && workload::makes_pods(it);
        let own = candidates.iter().filter(|address| is_here(&address.id));
        let mut found: Vec<_> = own.map(|&it| (it.clone(), it.clone())).collect();
        if !candidates.iter().any(|it| workload::is_operated(&it.id)) {
            return Ok(found);
        }
        for (group, kind) in [("apps", "StatefulSet"), ("apps", "Deployment"), ("", "Pod")] {
            let mut address = Address::core(kind, self.namespace, "");
            address.id.group = group.into();
            for meta in self.list(&address).await? {
                // Such a pod says no more than the workload that made it.
                let mut owners = meta.owner_references.iter().flatten();
                if owners.any(|owner| owner.api_version == "apps/v1") {
                    continue;
                }
                if let Some(root) = self.root_of(&meta, OWNER_DEPTH).await? {
                    address.id.name = meta.name.unwrap_or_default();
                    found.push((root, address.clone()));
                }
            }
        }
        Ok(found)
    }

    /// The root that an object depends on. What a pod owns is scratch space, and goes with it.
    async fn root_of(&mut self, meta: &ObjectMeta, depth: usize) -> Result<Option<Address>, Error> {
        let references = meta.owner_references.iter().flatten();
        for reference in
            references.filter(|it| depth > 0 && it.kind != "Pod" && it.kind != "Namespace")
        {
            if !self.roots.contains_key(&reference.uid) {
                let root = match self.engine.find_owner(self.namespace, reference).await? {
                    Owner::Present(address, meta) if (self.is_root)(&address.id, &meta) => {
                        self.kept.extend(is_kept(&meta).then(|| address.id.clone()));
                        Some(address)
                    }
                    Owner::Present(_, meta) => Box::pin(self.root_of(&meta, depth - 1)).await?,
                    Owner::Gone | Owner::Unknown => None,
                };
                self.roots.insert(reference.uid.clone(), root);
            }
            if let Some(root) = &self.roots[&reference.uid] {
                return Ok(Some(root.clone()));
            }
        }
        Ok(None)
    }

    async fn list(&self, example: &Address) -> Result<Vec<ObjectMeta>, Error> {
        let client = &self.engine.cluster.client;
        let mut all = client.select_metadata(&example.collection(), "").await?;
        all.retain(|meta| meta.deletion_timestamp.is_none());
        Ok(all)
    }

    fn address(&self, kind: &str, meta: &ObjectMeta) -> Address {
        Address::core(
            kind,
            self.namespace,
            meta.name.as_deref().unwrap_or_default(),
        )
    }
}

impl Data {
    fn add_secrets(&mut self, names: BTreeSet<String>, claim: &str) {
        for name in names {
            self.secrets.entry(name).or_insert_with(|| claim.into());
        }
    }
}

impl Engine<'_> {
    /// Looks up an owner of an object in `namespace`.
    pub(super) async fn find_owner(
        &self,
        namespace: &str,
        reference: &OwnerReference,
    ) -> Result<Owner, Error> {
        let (group, _) = split_api_version(&reference.api_version);
        let mut kinds = self.cluster.discovery.kinds().await?;
        if kinds.preferred(group, &reference.kind).is_none() {
            kinds = self.cluster.discovery.fresh().await?;
        }
        let resource = kinds.preferred(group, &reference.kind);
        let address = resource.map(|resource| resource.address(namespace, &reference.name));
        let Some(address) = address.filter(Address::is_addressable) else {
            return Ok(Owner::Unknown);
        };
        match self.cluster.client.get_metadata(&address.path()).await {
            Ok(Some(meta)) if meta.uid.as_ref() == Some(&reference.uid) => {
                Ok(Owner::Present(address, Box::new(meta)))
            }
            Ok(_) => Ok(Owner::Gone),
            Err(Error::NotServed) => Ok(Owner::Unknown),
            // One that cannot be read cannot be deleted either, by us or by the garbage collector.
            Err(error) if error.is_webhook_down() => Ok(Owner::Unknown),
            Err(error) => Err(error),
        }
    }

    /// By namespace, the claims that could depend on these objects.
    pub(super) async fn claims_near(
        &self,
        objects: &[&Address],
    ) -> Result<BTreeMap<String, Vec<ObjectMeta>>, Error> {
        let ids = objects.iter().map(|address| &address.id);
        let owners = ids.filter(|id| !id.namespace.is_empty() || workload::is_operated(id));
        let mut namespaces: BTreeSet<_> = owners.map(|id| id.namespace.as_str()).collect();
        // A cluster-scoped resource may own claims anywhere.
        if namespaces.contains("") {
            namespaces.retain(|namespace| namespace.is_empty());
        }
        let mut claims = BTreeMap::<_, Vec<_>>::new();
        for namespace in namespaces {
            let collection = Address::core("PersistentVolumeClaim", namespace, "").collection();
            for claim in self.cluster.client.select_metadata(&collection, "").await? {
                if claim.deletion_timestamp.is_none() {
                    let namespace = claim.namespace.clone().unwrap_or_default();
                    claims.entry(namespace).or_default().push(claim);
                }
            }
        }
        Ok(claims)
    }
}
