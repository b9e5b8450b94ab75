//! The cluster is isolated from the machine.

use std::fs;

use crate::cluster::{Run, kubectl};

#[test]
fn the_network_has_no_route_out() {
    let table = fs::read_to_string("/proc/self/net/route").unwrap();
    let routes: Vec<_> = table.lines().skip(1).collect();
    assert!(!routes.is_empty());
    for route in routes {
        let fields: Vec<_> = route.split_whitespace().collect();
        let destination = u32::from_str_radix(fields[1], 16).unwrap().to_ne_bytes();
        assert!(matches!(destination, [10, 200..=202, ..]), "{table}");
    }
}

#[test]
fn root_in_a_pod_is_not_the_machines_root() {
    let pod = "run ids --image=localhost:5000/toolbox:1 --restart=Never --command";
    kubectl(&format!("{pod} -- cat /proc/self/uid_map")).run();
    kubectl("wait pod/ids --for=jsonpath={.status.phase}=Succeeded --timeout=3m").run();
    let map = kubectl("logs ids").run();
    let ids: Vec<_> = map.split_whitespace().collect();
    assert!(ids[0] == "0" && ids[1] != "0", "{map}");
}
