//! What can be checked of `deploy/` without a container engine, and the programs as users get them.

use servers::install::{COMPOSE, K6, KUBECTL, python_program};

use crate::prelude::*;

async fn output(command: &mut tokio::process::Command) -> String {
    let ran = Ran::from(command.output().await.unwrap());
    assert!(ran.ok, "{ran:?}");
    ran.out
}

/// The settings must be ones that the binaries accept, which `token` finds out without any server.
async fn assert_accepted(site: &Site, variables: impl Iterator<Item = (String, String)>) {
    output(site.command(binary("order-worker")).envs(variables).args(["token", "--buyer", "u1"])).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_compose_file_is_valid_needs_its_secrets_and_names_real_settings() {
    let (site, deploy) = (Site::new().await, lab::workspace().join("deploy"));
    site.write("empty.env", "");
    let compose = || {
        let mut compose = site.command(COMPOSE.find().unwrap());
        compose
            .args(["--env-file", "empty.env", "--profile", "monitoring", "--file"])
            .arg(deploy.join("compose.yaml"))
            .args(["config", "--format", "json"]);
        compose
    };
    Ran::from(compose().output().await.unwrap()).fails_with(&["required variable"]);

    let secrets = ["REDIS_PASSWORD", "MYSQL_PASSWORD", "JWT_SECRET", "SERVICE_KEY", "ADMIN_KEY"]
        .map(|name| (name, servers::secret()));
    let config: Value = serde_json::from_str(&output(compose().envs(secrets)).await).unwrap();

    let dockerfile = std::fs::read_to_string(deploy.join("Dockerfile")).unwrap();
    let in_image = dockerfile
        .split_whitespace()
        .filter(|word| word.starts_with("DOORBUSTER_"))
        .filter_map(|word| word.split_once('='));
    for service in ["gateway", "order-worker"] {
        let variables = config["services"][service]["environment"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, value)| (&**name, value.as_str().unwrap()));
        assert_accepted(&site, variables.chain(in_image.clone()).map(|(name, value)| (name.into(), value.into())))
            .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_kubernetes_manifests_build_and_fit_the_schemas() {
    let site = Site::new().await;
    for file in std::fs::read_dir(lab::workspace().join("deploy/kubernetes")).unwrap().flatten() {
        std::fs::copy(file.path(), site.dir.join(file.file_name())).unwrap();
    }
    site.write("secrets.env", "DOORBUSTER_REDIS__URL=redis://redis\n");

    let built = output(site.command(KUBECTL.find().unwrap()).args(["kustomize", "."])).await;

    site.write("built.yaml", &built);
    let validate = python_program("kubernetes-validate==1.37.0", "kubernetes-validate").unwrap();
    let verdicts = output(site.command(validate).args(["--strict", "built.yaml"])).await;
    assert_eq!(verdicts.matches("passed for resource").count(), 8, "{verdicts}");
    let names = built.split_whitespace().filter(|word| word.starts_with("DOORBUSTER_GATEWAY"));
    assert_accepted(&site, names.map(|name| (name.into(), "2".into()))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_k6_script_rushes_a_sale() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale("load-test", 20).await;
    let mut k6 = site.command(K6.find().unwrap());
    k6.envs([
        ("GATEWAY", &*gateway.url),
        ("SERVICE_KEY", &gateway.service_key),
        ("SALE", "load-test"),
        ("RATE", "50"),
        ("SECONDS", "2"),
    ]);

    output(
        k6.args(["run", "--quiet", "--no-usage-report", "--address", "127.0.0.1:0"])
            .arg(lab::workspace().join("dev/load/rush.js")),
    )
    .await;

    has(&site.check_books().await["load-test"], json!({"orders": 20}));
}

#[tokio::test(flavor = "multi_thread")]
async fn help_version_and_completions_need_no_settings() {
    for (program, completions) in [("gateway", "--completions"), ("order-worker", "completions")] {
        let run = async |args: &[&str]| output(tokio::process::Command::new(binary(program)).args(args)).await;
        assert!(run(&["--help"]).await.contains("--config"));
        assert_eq!(run(&["--version"]).await, format!("{program} {}\n", env!("CARGO_PKG_VERSION")));
        for shell in ["bash", "zsh", "fish"] {
            assert!(run(&[completions, shell]).await.contains("config"));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_demo_stores_exactly_five_hundred_orders() {
    let printed = output(tokio::process::Command::new(binary("lab")).args(["demo", "--exit"])).await;

    for line in ["500 orders are stored in MySQL", "The audit is clean", "curl -X POST"] {
        assert!(printed.contains(line), "{printed}");
    }
}
