//! `wss` and HTTPS, with certificates that are made for each test.

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::harness::*;
use crate::mcp::{initialize, post};

const COUNT: &str = "return records.length";
const SERVE: [&str; 6] = [
    "--listen",
    "/ip4/127.0.0.1/tcp/0/tls/ws",
    "--tls-cert",
    "ours.pem",
    "--tls-key",
    "ours.key",
];

/// A world with two authorities, `ours` and `other`, and a certificate for 127.0.0.1 from each.
fn world() -> World {
    let world = World::new();
    for name in ["ours", "other"] {
        let [root_key, key] = [(); 2].map(|()| KeyPair::generate().expect("a key"));
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let root = root.self_signed(&root_key).expect("a root");
        let leaf = CertificateParams::new(["127.0.0.1".into()])
            .and_then(|leaf| leaf.signed_by(&key, &root, &root_key))
            .expect("a leaf");
        world.write(&format!("{name}.ca"), root.pem());
        world.write(&format!("{name}.pem"), leaf.pem());
        world.write(&format!("{name}.key"), key.serialize_pem());
    }
    world
}

#[test]
fn wss_reaches_only_a_node_whose_certificate_is_trusted_and_names_it() {
    let world = world();
    let bootstrap = world.start("bootstrap", &[&["bootstrap"], &SERVE[..]].concat());
    let node = world.serve(
        "node",
        &patients(0..60),
        "",
        &[
            &SERVE[..],
            &["--tls-ca", "ours.ca", "--bootstrap", bootstrap.address()],
        ]
        .concat(),
    );
    assert!(node.address().contains("/tls/ws/"));
    assert_eq!(
        world
            .pool(&bootstrap, COUNT, &["--tls-ca", "ours.ca"])
            .result(),
        60
    );
    world
        .run(&node, COUNT, &["--tls-ca", "other.ca"])
        .refusal(4, "unreachable");
    world.run(&node, COUNT, &[]).refusal(4, "unreachable");
    for (from, to, status) in [
        ("/tls/ws", "/wss", 0),
        ("/tls/ws", "/ws", 4),
        ("/ip4/127.0.0.1", "/dns4/localhost", 4),
    ] {
        let address = node.address().replace(from, to);
        assert_eq!(
            world
                .liop(
                    "agent",
                    &["describe", "d", "--tls-ca", "ours.ca", "--peer", &address]
                )
                .status,
            status,
            "{to}"
        );
    }
}

#[test]
fn wss_can_demand_a_client_certificate() {
    let world = world();
    let node = world.serve(
        "node",
        &patients(0..60),
        "",
        &[&SERVE[..], &["--tls-client-ca", "ours.ca"]].concat(),
    );
    let status = |own: &[&str]| {
        world
            .run(&node, COUNT, &[&["--tls-ca", "ours.ca"], own].concat())
            .status
    };
    assert_eq!(
        [
            status(&SERVE[2..]),
            status(&[]),
            status(&["--tls-cert", "other.pem", "--tls-key", "other.key"])
        ],
        [0, 4, 4]
    );
}

#[test]
fn a_file_that_cannot_be_loaded_stops_production_and_confines_development_to_loopback() {
    let world = world();
    let (table, empty) = (
        world.write("d.csv", patients(0..60)),
        world.write("empty.pem", ""),
    );
    let serve = ["serve", &table, "--listen", "/ip4/0.0.0.0/tcp/0/tls/ws"];
    for files in [
        ["absent.pem", "ours.key", "ours.ca"],
        ["ours.pem", "other.key", "ours.ca"],
        ["ours.pem", "ours.key", &empty],
    ] {
        let node = [
            &serve[..],
            &[
                "--tls-cert",
                files[0],
                "--tls-key",
                files[1],
                "--tls-client-ca",
                files[2],
            ],
        ]
        .concat();
        let bridge = [
            "mcp",
            "--http",
            "0.0.0.0:0",
            "--https-cert",
            files[0],
            "--https-key",
            files[1],
            "--https-client-ca",
            files[2],
        ];
        for arguments in [&node[..], &bridge] {
            assert!(
                world
                    .liop("node", &[arguments, &["--json"]].concat())
                    .refusal(1, "local")
                    .contains("TLS")
            );
            let process = world.start("node", &[arguments, &["--dev"]].concat());
            let ready = process.ready.to_string();
            assert!(
                process.log().contains("without TLS")
                    && ready.contains("127.0.0.1")
                    && !ready.contains("/tls")
                    && !ready.contains("https")
            );
        }
    }
    assert!(
        world
            .liop("node", &[&serve[..], &["--json"]].concat())
            .refusal(1, "local")
            .contains("needs a certificate")
    );
}

#[test]
#[expect(deprecated, reason = "the provider that the product uses")]
fn https_can_demand_a_client_certificate() {
    let world = world();
    let bridge = world.start(
        "agent",
        &[
            "mcp",
            "--http",
            "--https-cert",
            "ours.pem",
            "--https-key",
            "ours.key",
            "--https-client-ca",
            "ours.ca",
        ],
    );
    let certificate = |name: &str| CertificateDer::from_pem_file(world.path(name)).expect("PEM");
    let status = |own: Option<&str>| {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(certificate("ours.ca")).expect("a root");
        let builder = rustls::ClientConfig::builder_with_provider(
            rustls::crypto::ring::default_provider().into(),
        );
        let builder = builder
            .with_safe_default_protocol_versions()
            .expect("TLS")
            .with_root_certificates(roots);
        let key =
            |name| PrivateKeyDer::from_pem_file(world.path(&format!("{name}.key"))).expect("PEM");
        let config = match own {
            Some(name) => builder
                .with_client_auth_cert(vec![certificate(&format!("{name}.pem"))], key(name))
                .expect("usable"),
            None => builder.with_no_client_auth(),
        };
        post(
            &ureq::builder().tls_config(config.into()).build(),
            &bridge,
            &[],
            &initialize().to_string(),
        )
        .map(|(status, _)| status)
    };
    assert_eq!(
        [status(Some("ours")), status(Some("other")), status(None)],
        [Some(200), None, None]
    );
}
