//! Shows what a newer spec does to a hook that has not ended.

use anyhow::ensure;

use crate::cluster::{Run, becomes, eventually};
use crate::installation::Installation;
use crate::recorder::Recorder;

/// Asks for a hook whose image is not in the registry, and waits until the kubelet has found that out.
fn install_with_missing_image(app: &Installation, values: &str) {
    app.install(&format!(
        "{values} --set image=localhost:5000/missing:1 --no-wait"
    ));
    eventually(|| {
        let reason = app.field("pods", "..waiting.reason")?;
        let is_stuck = ["ErrImagePull", "ImagePullBackOff"].contains(&reason.as_str());
        ensure!(is_stuck, "the hook's pod waits for {reason:?}");
        Ok(())
    });
}

#[test]
fn a_newer_spec_replaces_a_hook_whose_pod_cannot_start() {
    let (app, recorder) = (Installation::of("migration", "stuck"), Recorder::start());
    install_with_missing_image(&app, &recorder.values("one"));

    let image = "--set image=localhost:5000/toolbox:1";
    app.install(&format!("{} {image}", recorder.values("two")));
    assert_eq!(recorder.reports(), ["begin two", "end two"]);
    assert_eq!(app.field("configmap/applied", ".data.step").unwrap(), "two");
    becomes("Succeeded", || app.field("pods", ".items[*].status.phase"));
}

#[test]
fn an_uninstall_removes_a_hook_whose_pod_cannot_start() {
    let (app, recorder) = (Installation::of("migration", "given-up"), Recorder::start());
    install_with_missing_image(&app, &recorder.values("one"));

    app.uninstall("");
    becomes("", || app.kubectl("get jobs,pods -oname").attempt());
}

#[test]
fn a_newer_spec_waits_for_a_hook_whose_pod_runs() {
    let (app, recorder) = (Installation::of("migration", "running"), Recorder::start());
    recorder.hold("one");
    app.install(&format!("{} --no-wait", recorder.values("one")));
    recorder.await_held();
    let job = app.field("job/migrate", ".metadata.uid").unwrap();

    app.install(&format!("{} --no-wait", recorder.values("two")));
    let generation = app.instance(".metadata.generation").unwrap();
    assert_ne!(generation, "1");
    becomes(generation, || app.instance(".status.observedGeneration"));
    assert_eq!(app.field("job/migrate", ".metadata.uid").unwrap(), job);
    assert_eq!(recorder.reports(), ["begin one"]);

    recorder.release();
    app.await_ready();
    let in_turn = ["begin one", "end one", "begin two", "end two"];
    assert_eq!(recorder.reports(), in_turn);
    assert_eq!(app.field("configmap/applied", ".data.step").unwrap(), "two");
}
