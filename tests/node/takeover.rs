//! A new controller pod takes over in mid-rollout.

use anyhow::{Result, ensure};

use crate::cluster::{Run, becomes, eventually, kubectl};
use crate::installation::Installation;
use crate::recorder::Recorder;

fn system(line: &str) -> Result<String> {
    kubectl(&format!("--namespace kitbag-system {line}")).attempt()
}

/// The name of the controller's pod, once there is only one and it holds the Lease.
fn leader() -> Result<String> {
    let pods = system("get pods -ojsonpath={.items[*].metadata.name}")?;
    let holder = system("get lease/kitbag -ojsonpath={.spec.holderIdentity}")?;
    let leads = !pods.is_empty() && holder.starts_with(&pods);
    ensure!(leads, "the pods are {pods:?}, and {holder:?} has the Lease");
    Ok(pods)
}

#[test]
fn a_hook_that_runs_during_a_takeover_runs_once() {
    let (app, recorder) = (Installation::of("migration", "takeover"), Recorder::start());
    let applied = || app.field("configmap/applied", ".data.step").unwrap();
    app.install(&recorder.values("one"));
    recorder.hold("two");
    app.install(&format!("{} --no-wait", recorder.values("two")));
    recorder.await_held();
    let job = app.field("job/migrate", ".metadata.uid").unwrap();

    // The first pod has come through every earlier test without a crash.
    let restarts = system("get pods -ojsonpath={..restartCount}");
    assert_eq!(restarts.unwrap(), "0");
    let old = eventually(leader);
    system("rollout restart deployment/kitbag").unwrap();
    becomes(true, || Ok(leader()? != old));

    // A new timeout is no new revision. The answer shows that the new pod has met the running hook.
    let patch = r#"patch bundleinstance/takeover --type=merge -p {"spec":{"timeout":"4m"}}"#;
    kubectl(patch).run();
    let generation = app.instance(".metadata.generation").unwrap();
    becomes(generation, || app.instance(".status.observedGeneration"));
    assert_eq!(applied(), "one");

    recorder.release();
    app.await_ready();
    assert_eq!(applied(), "two");
    let once_each = ["begin one", "end one", "begin two", "end two"];
    assert_eq!(recorder.reports(), once_each);
    assert_eq!(app.field("job/migrate", ".metadata.uid").unwrap(), job);
    assert_eq!(app.instance(".status.revision").unwrap(), "2");
}
