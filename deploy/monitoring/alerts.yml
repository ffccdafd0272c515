groups:
  - name: doorbuster
    rules:
      - alert: DoorbusterAuditFault
        expr: max(doorbuster_audit_faults) > 0
        labels: { severity: page }
        annotations:
          summary: The stores disagree about a sale
          runbook: docs/runbook.md#the-audit-finds-a-fault
      - alert: DoorbusterSaleFrozen
        expr: max(doorbuster_frozen_sales) > 0
        labels: { severity: page }
        annotations:
          summary: MySQL is behind Kafka or Redis, and sales are frozen
          runbook: docs/runbook.md#sales-are-frozen
      - alert: DoorbusterDeadLetters
        expr: max(doorbuster_open_dead_letters) > 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: Records could not be stored
          runbook: docs/runbook.md#there-are-dead-letters
      - alert: DoorbusterSaleNotLoaded
        expr: min(doorbuster_unloaded_sales) > 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: A sale has been stopped for a rebuild for a minute
          runbook: docs/runbook.md#purchases-get-503
      - alert: DoorbusterNoLease
        expr: doorbuster_lease_held == 0
        for: 30s
        labels: { severity: page }
        annotations:
          summary: A gateway cannot reach Kafka, and sells nothing
          runbook: docs/runbook.md#purchases-get-503
      - alert: DoorbusterUnavailable
        expr: sum(rate(doorbuster_requests_total{route="purchase",status="503"}[1m])) > 0.05 * sum(rate(doorbuster_requests_total{route="purchase"}[1m]))
        for: 2m
        labels: { severity: page }
        annotations:
          summary: More than 5% of purchases get 503
          runbook: docs/runbook.md#purchases-get-503
      - alert: DoorbusterNoWorker
        expr: absent(doorbuster_consumer_lag_records)
        for: 1m
        labels: { severity: page }
        annotations:
          summary: No worker reports
          runbook: docs/runbook.md#orders-stay-queued
      - alert: DoorbusterConsumerStalled
        expr: max(doorbuster_consumer_lag_records) > 0 and sum(rate(doorbuster_store_batch_size_count[1m])) == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: Records wait, and none is being stored
          runbook: docs/runbook.md#orders-stay-queued
      - alert: DoorbusterSlowToStore
        expr: histogram_quantile(0.99, sum by (le) (rate(doorbuster_accepted_to_stored_seconds_bucket[5m]))) > 30
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Orders take more than 30 seconds to be stored
          runbook: docs/runbook.md#orders-stay-queued
      - alert: DoorbusterOutboxOld
        expr: max(doorbuster_outbox_age_seconds) > 30
        for: 1m
        labels: { severity: ticket }
        annotations:
          summary: Reservations are not reaching Kafka
          runbook: docs/runbook.md#purchases-get-503
      - alert: DoorbusterRebuildsRepeat
        expr: sum(increase(doorbuster_rebuilds_total{outcome="failed"}[10m])) > 3
        labels: { severity: ticket }
        annotations:
          summary: Rebuilds keep failing
          runbook: docs/runbook.md#purchases-get-503
      - alert: DoorbusterNoticesGivenUp
        expr: sum by (receiver) (increase(doorbuster_notices_total{outcome="given_up"}[1h])) > 0
        labels: { severity: ticket }
        annotations:
          summary: Notices have used up their attempts
          runbook: docs/runbook.md#a-webhook-or-email-did-not-arrive
      - alert: DoorbusterNoticesLate
        expr: max by (receiver) (doorbuster_notice_delay_seconds) > 900
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: A receiver is a quarter of an hour behind
          runbook: docs/runbook.md#a-webhook-or-email-did-not-arrive
