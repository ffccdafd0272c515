//! Runs the `sh` blocks of the manual. A line `#=> text` says that the command before it prints that text.

use servers::install::{CURL, JQ};

use crate::prelude::*;

async fn run_page(site: &Site, (worker, gateway): &(Admin, Gateway), page: &str) {
    let text = std::fs::read_to_string(lab::workspace().join("docs").join(page)).unwrap();
    let script: String = text.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let tools = [binary("order-worker"), JQ.find().unwrap(), CURL.find().unwrap()]
        .map(|tool| tool.parent().unwrap().display().to_string());
    let mut bash = site.command("bash");
    bash.env("PATH", format!("{}:{}", tools.join(":"), std::env::var("PATH").unwrap()));
    bash.envs([
        ("GATEWAY", &gateway.url),
        ("WORKER", &worker.url),
        ("SERVICE_KEY", &gateway.service_key),
        ("ADMIN_KEY", &worker.key),
    ]);

    let ran = Ran::from(
        bash.args(["-euo", "pipefail", "-c", &script.replace("\n#=> ", "\necho '<end>' #")]).output().await.unwrap(),
    );

    assert!(ran.ok, "{page}:\n{}\n{}", ran.out, ran.err);
    let expected: Vec<_> = script.lines().filter_map(|line| line.strip_prefix("#=> ")).collect();
    assert!(!expected.is_empty());
    for (printed, expected) in ran.out.split("<end>").zip(expected) {
        assert!(printed.contains(expected), "{page}: expected {expected} in {printed}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_integration_guide_takes_an_order_from_purchase_to_fulfilment() {
    let site = Site::new().await;
    run_page(&site, &site.start().await, "integration.md").await;
    site.check_books().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_commands_for_running_sales_work() {
    let site = Site::new().await;
    run_page(&site, &site.start().await, "sales.md").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_runbook_works() {
    let mut site = Site::new().await;
    let receiver = lab::receiver::Receiver::start();
    site.set("WEBHOOKS__SHOP__URL", &receiver.url)
        .set("WEBHOOKS__SHOP__SECRETS", format!("whsec_{}", servers::secret()));
    let (nodes, sql) = (site.start().await, site.sql().await);
    nodes.0.sale("phone-10am", 10).await;
    sql.run(crate::dead_letters::REFUSE_SOME).await;
    rush(&[&nodes.1], "phone-10am", 5..10).await;
    site.produce("phone-10am", &[("", b"junk")]).await;
    until("the dead letters", async || nodes.0.read("/pipeline").await["open_dead_letters"] == 2).await;
    sql.run("DROP TRIGGER refuse").await;

    run_page(&site, &nodes, "runbook.md").await;

    has(&nodes.0.read("/pipeline").await, json!({"open_dead_letters": 0}));
    has(&site.check_books().await["phone-10am"], json!({"orders": 5}));
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let pages = [".", "docs"].into_iter().flat_map(|dir| std::fs::read_dir(lab::workspace().join(dir)).unwrap());
    for page in pages
        .map(|page| page.unwrap().path())
        .filter(|page| page.extension().is_some_and(|extension| extension == "md"))
    {
        let text = std::fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.starts_with("http"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let slug = |line: &str| {
                line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-").replace([',', '`'], "")
            };
            let has_anchor = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{}: {link}", page.display());
        }
    }
}
