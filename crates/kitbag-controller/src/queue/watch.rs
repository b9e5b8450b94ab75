//! Watches one of kitbag's own kinds, and keeps a store of its objects up to date.

use std::pin::pin;

use futures::StreamExt;
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::Error::{InitialListFailed, WatchStartFailed};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};

use crate::resource::{self, Kind};
use kitbag_client::{Client, WatchPauses};

pub enum Change<'a, K> {
    Applied(&'a K),
    Deleted(&'a K),
}

/// Calls `on_change` for each change, once the store shows it.
pub async fn watch<K: Kind>(
    client: &Client,
    writer: Writer<K>,
    mut on_change: impl FnMut(Change<K>),
) {
    watch_with_outages(client, writer, || {}, |change, _| on_change(change)).await;
}

/// Acts like [`watch`], and calls `on_outage` whenever a list or a watch cannot be started.
/// `on_change` also learns whether a change comes from a list, which skips intermediate states.
pub async fn watch_with_outages<K: Kind>(
    client: &Client,
    mut writer: Writer<K>,
    on_outage: impl Fn(),
    mut on_change: impl FnMut(Change<K>, bool),
) {
    let (store, api) = (writer.as_reader(), Api::<K>::all(client.kube().clone()));
    let events = watcher(api, watcher::Config::default()).backoff(WatchPauses::default());
    let mut events = pin!(events.modify(|object| object.meta_mut().managed_fields = None));
    while let Some(event) = events.next().await {
        let event = match event {
            Ok(event) => event,
            Err(error) => {
                tracing::warn!(kind = &*K::kind(&()), %error, "watch failed");
                // A watch that is cut off is no outage. Some load balancers do that every minute.
                if matches!(error, InitialListFailed(_) | WatchStartFailed(_)) {
                    on_outage();
                }
                continue;
            }
        };
        let before_list = matches!(event, watcher::Event::InitDone).then(|| store.state());
        writer.apply_watcher_event(&event);
        match &event {
            watcher::Event::Apply(object) => on_change(Change::Applied(object), false),
            watcher::Event::Delete(object) => on_change(Change::Deleted(object), false),
            watcher::Event::InitDone => {
                for old in before_list.into_iter().flatten() {
                    let new = resource::get(&store, &old.name_any());
                    if new.is_none_or(|new| new.uid() != old.uid()) {
                        on_change(Change::Deleted(&old), true);
                    }
                }
                for object in store.state() {
                    on_change(Change::Applied(&object), true);
                }
            }
            watcher::Event::Init | watcher::Event::InitApply(_) => {}
        }
    }
}
