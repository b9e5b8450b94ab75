//! Install modes and the overrides of deployments.

use crate::fixture::{Operator, POD, value};

#[test]
fn unsupported_mode_names_those_that_would_work() {
    let own_only =
        "[{type: OwnNamespace, supported: true}, {type: AllNamespaces, supported: false}]";
    assert_eq!(
        Operator::new()
            .set("/spec/installModes", own_only)
            .refusal(),
        "manifests/csv.yaml: the operator does not support the install mode AllNamespaces: \
         for OwnNamespace, set watchNamespace to \"ops\""
    );
    for (watched, mode) in [("ops", "OwnNamespace"), ("shop", "SingleNamespace")] {
        let refusal = Operator::new()
            .all_namespaces_only()
            .config(&format!("watchNamespace: {watched}"))
            .refusal();
        assert!(
            refusal.ends_with(&format!(
                "{mode}: for AllNamespaces, leave watchNamespace unset"
            )),
            "{refusal}"
        );
    }
    let multi = Operator::new().set(
        "/spec/installModes",
        "[{type: MultiNamespace, supported: true}]",
    );
    assert!(multi.refusal().contains("supports none of"));
}

#[test]
fn empty_settings_change_nothing() {
    let config = "{watchNamespace: '', certificates: null, deploymentConfig: {env: []}}";
    assert_eq!(
        Operator::new().config(config).render(),
        Operator::new().render()
    );
}

#[test]
fn bad_config_is_refused_by_its_key() {
    for (config, cause) in [
        ("watchNamespaces: a", "unknown key `watchNamespaces`"),
        ("watchNamespace: a,b", "one namespace"),
        ("watchNamespace: [a]", "`watchNamespace` must be a string"),
        ("certificates: selfsigned", "cert-manager, self-signed"),
        ("imagePullPolicy: always", "Always, IfNotPresent, Never"),
        (
            "deploymentConfig: {replicas: 2}",
            "unknown key `deploymentConfig.replicas`",
        ),
        (
            "deploymentConfig: {resources: {limit: {}}}",
            "`deploymentConfig.resources.limit`",
        ),
        (
            "deploymentConfig: {env: {A: b}}",
            "`deploymentConfig.env` must be a list",
        ),
        (
            "deploymentConfig: {env: [{name: A, value: 1}]}",
            "env[0].value` must be a string",
        ),
    ] {
        let refusal = Operator::new().config(config).refusal();
        assert!(
            refusal.starts_with("config: ") && refusal.contains(cause),
            "{refusal}"
        );
    }
}

#[test]
fn deployment_config_is_merged_as_olm_merges_it() {
    let pod = "
        nodeSelector: {old: a}
        tolerations: [{key: a}]
        volumes: [{name: a, emptyDir: {}}, {name: b, emptyDir: {}}]
        initContainers: [{name: init, imagePullPolicy: Never}]
        containers:
          - name: main
            env: [{name: A, valueFrom: {fieldRef: {fieldPath: a}}}, {name: B, value: $(A)}]
            envFrom: [{secretRef: {name: a}}]
            resources: {requests: {cpu: 1}}
            volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}, {name: k, mountPath: /k}]";
    let config = "
        imagePullPolicy: Always
        deploymentConfig:
          annotations: {shared: config, team: a}
          nodeSelector: {new: b}
          tolerations: [{key: a}, {key: b}]
          volumes: [{name: a, secret: {}}, {name: c, emptyDir: {}}]
          env: [{name: C, value: c}, {name: A, value: a}]
          envFrom: [{secretRef: {name: a}}, {configMapRef: {name: b}}]
          resources: {limits: {memory: 1Gi}}
          volumeMounts: [{name: a, mountPath: /moved}, {name: c, mountPath: /b}]";
    let expected = "
        nodeSelector: {new: b}
        tolerations: [{key: a}, {key: b}]
        volumes: [{name: a, secret: {}}, {name: b, emptyDir: {}}, {name: c, emptyDir: {}}]
        initContainers: [{name: init, imagePullPolicy: Always}]
        containers:
          - name: main
            imagePullPolicy: Always
            env: [{name: A, value: a}, {name: B, value: $(A)}, {name: C, value: c}]
            envFrom: [{secretRef: {name: a}}, {configMapRef: {name: b}}]
            resources: {limits: {memory: 1Gi}}
            volumeMounts: [{name: k, mountPath: /k}, {name: a, mountPath: /moved}, {name: c, mountPath: /b}]";
    let objects = Operator::new().set(POD, pod).config(config).render();
    assert_eq!(*objects.pod(), value(expected));
    assert_eq!(objects.pod_annotations()["shared"], "pod");
    assert_eq!(objects.pod_annotations()["team"], "a");
    assert_eq!(
        objects.one("Deployment")["metadata"]["annotations"],
        value("{shared: config, team: a}")
    );
}

#[test]
fn a_variable_may_extend_an_earlier_one_of_its_name() {
    let pod = "containers: [{env: [{name: A, value: a}, {name: B, value: b}]}]";
    let config = "deploymentConfig: {env: [{name: A, value: c}, {name: A, value: $(A)d}]}";
    let objects = Operator::new().set(POD, pod).config(config).render();
    let expected = "[{name: A, value: c}, {name: B, value: b}, {name: A, value: $(A)d}]";
    assert_eq!(objects.pod()["containers"][0]["env"], value(expected));
}

#[test]
fn each_kind_of_affinity_is_replaced_or_removed_alone() {
    let terms = |weight| {
        format!("{{preferredDuringSchedulingIgnoredDuringExecution: [{{weight: {weight}}}]}}")
    };
    let (old, new) = (terms(1), terms(2));
    for (wanted, expected) in [
        (
            format!("{{podAffinity: {new}}}"),
            format!("{{nodeAffinity: {old}, podAffinity: {new}}}"),
        ),
        (
            "{podAffinity: {}}".into(),
            format!("{{nodeAffinity: {old}}}"),
        ),
        ("{}".into(), "null".into()),
    ] {
        let objects = Operator::new()
            .set(
                &format!("{POD}/affinity"),
                &format!("{{nodeAffinity: {old}, podAffinity: {old}}}"),
            )
            .config(&format!("deploymentConfig: {{affinity: {wanted}}}"))
            .render();
        assert_eq!(objects.pod()["affinity"], value(&expected), "{wanted}");
    }
}
