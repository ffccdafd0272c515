//! Seeded property tests of the rules that need no server.

use std::collections::{BTreeSet, HashMap};

use common::domain::*;
use common::settings::{DEFAULTS, Secret, Settings};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn secret(seed: u64) -> Secret {
    format!("{seed:064x}").parse().unwrap()
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        (0..3).prop_map(|payment| Action::Confirm { payment_ref: format!("pay-{payment}") }),
        (0..400_000u64).prop_map(|millis| Action::Extend { pay_by: Time::from_millis(millis) }),
        Just(Action::Cancel),
        any::<bool>().prop_map(|restock| Action::Refund { restock }),
        Just(Action::Expire),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(20270102), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_order_of_notices_doubles_a_change_ends_a_paid_order_or_loses_a_payment(
        pay_within in prop::option::weighted(0.9, 1..100u32),
        steps in prop::collection::vec((action(), 0..400_000u64), 0..12),
    ) {
        let mut life = Life::new(pay_within, Time::default());
        let mut changes = Vec::new();
        for (action, now) in steps {
            let rules = Rules { lapsed_until: Time::from_millis(now), latest_pay_by: Time::from_millis(300_000) };
            let before = life.clone();
            let verdict = life.apply(&action, rules);

            prop_assert_eq!(matches!(verdict, Verdict::Changed(_)), life != before, "a change and its event go together");
            let mut repeated = life.clone();
            prop_assert!(!matches!(repeated.apply(&action, rules), Verdict::Changed(_)), "a repeat changes nothing");
            if let Action::Confirm { payment_ref } = &action {
                prop_assert_ne!(life.payment_ref.as_ref() == Some(payment_ref), matches!(verdict, Verdict::RefundDue(_)));
            }
            if matches!(before.status, Status::Confirmed | Status::Refunded) {
                prop_assert!(matches!(life.status, Status::Confirmed | Status::Refunded));
            }
            prop_assert!(before.payment_ref.is_none() || before.payment_ref == life.payment_ref);
            prop_assert!(before.status.is_live() || life == before, "an order that has ended stays as it is");
            prop_assert!(life.holds_units || !life.status.is_live());
            prop_assert!(before.pay_by <= life.pay_by && life.pay_by <= Some(rules.latest_pay_by));
            if verdict == Verdict::Changed(EventKind::Expired) {
                prop_assert!(before.pay_by.unwrap() <= rules.lapsed_until);
            }
            if let Verdict::Changed(kind) = verdict {
                prop_assert!(kind == EventKind::Extended || !changes.contains(&kind));
                changes.push(kind);
            }
        }
    }

    #[test]
    fn an_amount_survives_being_written_and_read(minor in prop_oneof![0..2000u64, 0..=MAX_AMOUNT], code in "JPY|CNY|KWD|CLF") {
        let currency = Currency::from_code(&code).unwrap();
        let text = currency.format(minor);
        prop_assert_eq!(currency.parse(&text), Ok(minor));
        let finer = if currency.decimals == 0 { format!("{text}.1") } else { format!("{text}1") };
        prop_assert!(currency.parse(&finer).is_err(), "nothing is rounded");
    }

    #[test]
    fn an_order_survives_its_record(id: [u8; 16], buyer in "(?s).{1,32}", key in prop::option::of("(?s).{1,9}"), amount in 0..=MAX_AMOUNT) {
        let extras = Extras { idempotency_key: key, ..Extras::default() };
        let wish = Wish { buyer_id: buyer.parse().unwrap(), variant: 3, quantity: 2, pay_with: PayWith::Points, extras };
        let record = Record::Order(Order { id: OrderId::from_bytes(id), epoch: 7, unit_amount: amount, pay_within_seconds: None, wish });
        let mut value = Vec::new();
        record.encode(&mut Vec::new(), &mut value);
        prop_assert_eq!(Record::decode(&value), Ok(record));
        prop_assert!(matches!(Record::decode(&value[..value.len() - 1]), Err(Unreadable::Invalid(_))));
    }
}

#[test]
fn the_shuffle_gives_each_early_ticket_a_place_of_its_own_and_later_ones_theirs() {
    for early in [0, 1, 2, 3, 17, 256, 257, 5000] {
        let (line, secret) = (Line { joined: early + 5, early, admitted: 0 }, secret(early.into()));
        let places: Vec<_> = (0..line.joined).map(|ticket| line.place_of(ticket, &secret)).collect();
        assert_eq!(places.iter().copied().collect::<BTreeSet<_>>(), (0..line.joined).collect());
        assert_eq!(places[early as usize..], Vec::from_iter(early..line.joined));
    }
}

/// Over many sales, each tenth of the joiners must land in each tenth of the line equally often.
#[test]
fn the_shuffle_gives_the_first_and_the_last_joiners_the_same_chance() {
    for (early, sales) in [(10u32, 300), (1000, 20)] {
        let mut counts = [[0.0f64; 10]; 10];
        for secret in (0..sales).map(secret) {
            for ticket in 0..early {
                let place = Line { joined: early, early, admitted: 0 }.place_of(ticket, &secret);
                counts[(ticket * 10 / early) as usize][(place * 10 / early) as usize] += 1.0;
            }
        }
        let expected = f64::from(early) * sales as f64 / 100.0;
        let chi_squared: f64 = counts.iter().flatten().map(|count| (count - expected).powi(2) / expected).sum();
        // With 81 degrees of freedom a fair shuffle exceeds 140 in about one run of a thousand, or less.
        assert!(chi_squared < 140.0, "{early} joiners: {chi_squared}");
    }
}

#[test]
fn the_records_of_format_1_stay_readable() {
    let documented = include_str!("../../docs/storage.md").lines().filter(|line| line.starts_with(r#"{"v":1"#));
    let again = |line: &str| {
        let mut value = Vec::new();
        Record::decode(line.as_bytes()).unwrap().encode(&mut Vec::new(), &mut value);
        assert_eq!(String::from_utf8(value).unwrap(), line);
    };
    assert_eq!(documented.map(again).count(), 5);
}

#[test]
fn the_commented_settings_file_names_every_setting_and_no_other() {
    let is_example =
        |line: &&str| line.starts_with('[') || line.split_once(" = ").is_some_and(|(key, _)| !key.contains(' '));
    let uncommented: Vec<_> =
        DEFAULTS.lines().map(|line| line.strip_prefix("# ").filter(is_example).unwrap_or(line)).collect();
    let variables = HashMap::from([
        ("DOORBUSTER_KAFKA__TLS".into(), "true".into()),
        ("DOORBUSTER_REDIS__SENTINELS".into(), "redis://a".into()),
    ]);

    let all = format!("{:?}", Settings::from_sources(&uncommented.join("\n"), variables).unwrap());

    assert!(!all.contains("None"), "a setting has neither a default nor an example: {all}");
    assert!(!all.contains("password@") && !all.contains("whsec_"), "a secret can be printed: {all}");
}

#[test]
fn a_variable_is_taken_as_the_text_that_it_is() {
    let file =
        "[redis]\nurl = 'redis://a'\n[kafka]\nbrokers = ['a:1']\nusername = 'file'\n[mysql]\nurl = 'mysql://a/b'";
    let variables =
        [("KAFKA__USERNAME", "true"), ("KAFKA__PASSWORD", "007"), ("KAFKA__BROKERS", "b:1, c:1"), ("NAMESPACE", "1e3")];

    let settings =
        Settings::from_sources(file, variables.map(|(key, value)| (format!("DOORBUSTER_{key}"), value.into())).into())
            .unwrap();

    assert_eq!((settings.kafka.username.as_deref(), settings.kafka.password.unwrap().expose()), (Some("true"), "007"));
    assert_eq!((&settings.kafka.brokers[..], &*settings.namespace), (&["b:1".to_owned(), "c:1".to_owned()][..], "1e3"));
}
