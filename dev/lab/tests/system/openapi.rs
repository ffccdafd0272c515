//! Schemathesis against both documents.

use servers::install::python_program;

use crate::prelude::*;

const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,\
                      response_schema_conformance,unsupported_method";

#[tokio::test(flavor = "multi_thread")]
async fn no_generated_request_gets_a_500_or_an_answer_outside_the_document() {
    let mut site = Site::new().await;
    site.set("LIMITS__BUYER_PER_SECOND", 0);
    let (worker, gateway) = site.start().await;
    worker
        .sale_with("phone", 1000, json!({"max_per_buyer": 3, "points_price": 5, "group": "10h", "metadata": {"a": 1}}))
        .await;
    worker.sale_with("drop", 0, json!({"stock": null, "variants": [{"id": "s", "stock": 5}], "waiting_room": {"admit_per_second": 5}, "challenge": {"difficulty": 1}})).await;
    let order = gateway.stored_order("phone", "u1").await;
    site.produce("phone", &[("", b"\xff")]).await;
    let schemathesis = python_program("schemathesis==4.32.5", "schemathesis").unwrap();

    // With these parameters fixed, requests reach real sales and orders. Without, they try the ids.
    let real = |sale: &str| {
        format!("[parameters]\n\"path.sale\" = \"{sale}\"\n\"path.id\" = \"{order}\"\n\"path.group\" = \"10h\"\n")
    };
    let runs = [
        (&gateway.url, site.token("u2"), real("drop")),
        (&gateway.url, gateway.service_key.clone(), real("phone") + "\"header.X-Buyer-Id\" = \"u1\"\n"),
        (&gateway.url, gateway.service_key.clone(), String::new()),
        (&worker.url, worker.key.clone(), real("phone")),
        (&worker.url, worker.key.clone(), String::new()),
    ];
    for (url, credential, settings) in runs {
        site.write("schemathesis.toml", settings);
        let mut run = site.command(&schemathesis);
        run.args(["run", &format!("{url}/openapi.json"), "--header", &format!("Authorization: Bearer {credential}")]);
        run.args([
            "--checks",
            CHECKS,
            "--phases",
            "examples,coverage,fuzzing",
            "--max-examples",
            "15",
            "--seed",
            "1",
            "--no-color",
        ]);
        let ran =
            Ran::from(run.args(["--suppress-health-check", "all", "--request-timeout", "30"]).output().await.unwrap());
        assert!(ran.ok && ran.out.contains("Open API 3.1"), "{}{}", ran.out, ran.err);
    }
    site.check_books().await;
}
