-- Users' text is stored as bytes, because collations ignore case, accents or trailing spaces.
-- Times are UTC.

CREATE TABLE IF NOT EXISTS sales (
    number INT UNSIGNED NOT NULL PRIMARY KEY,
    id VARBINARY(64) NOT NULL UNIQUE,
    partition_no INT NOT NULL,
    currency CHAR(3) CHARACTER SET ascii NOT NULL,
    decimals TINYINT UNSIGNED NOT NULL,
    -- JSON: what never changes, and what an operator may edit. The next three columns repeat parts of the terms.
    product MEDIUMBLOB NOT NULL,
    terms BLOB NOT NULL,
    group_name VARBINARY(64),
    ends_at DATETIME(6),
    max_extension_seconds INT UNSIGNED NOT NULL,
    paused BOOLEAN NOT NULL DEFAULT FALSE,
    switched_at DATETIME(6) NOT NULL DEFAULT '1970-01-01',
    epoch INT UNSIGNED NOT NULL,
    -- The epoch of the last barrier. An unknown order of an earlier epoch is void.
    fence INT UNSIGNED NOT NULL DEFAULT 0,
    change_no BIGINT UNSIGNED NOT NULL DEFAULT 0,
    -- Set while this epoch is not loaded. Once it has passed, any worker rebuilds the sale.
    claim_until DATETIME(6),
    -- 0 no, 1 until `replay`, 2 until `sale resume`.
    frozen TINYINT UNSIGNED NOT NULL DEFAULT 0,
    archived BOOLEAN NOT NULL DEFAULT FALSE,
    line_early INT UNSIGNED NOT NULL DEFAULT 0,
    line_admitted INT UNSIGNED NOT NULL DEFAULT 0,
    KEY by_group (group_name),
    KEY current_sales (archived)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS variants (
    sale_no INT UNSIGNED NOT NULL,
    position TINYINT UNSIGNED NOT NULL,
    id VARBINARY(64),
    sku VARBINARY(128),
    stock BIGINT NOT NULL,
    available BIGINT NOT NULL,
    unpaid BIGINT NOT NULL,
    PRIMARY KEY (sale_no, position),
    CONSTRAINT never_oversold CHECK (available >= 0 AND available <= stock)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS orders (
    id BINARY(16) NOT NULL PRIMARY KEY,
    sale_no INT UNSIGNED NOT NULL,
    epoch INT UNSIGNED NOT NULL,
    buyer_id VARBINARY(128) NOT NULL,
    variant TINYINT UNSIGNED NOT NULL,
    quantity INT UNSIGNED NOT NULL,
    -- 0 money, 1 points. The amount is in minor units of the currency, or in points.
    pay_with TINYINT UNSIGNED NOT NULL,
    unit_amount BIGINT UNSIGNED NOT NULL,
    -- 1 pending_payment, 2 confirmed, 3 refunded, 4 cancelled, 5 expired, 6 void.
    status TINYINT UNSIGNED NOT NULL,
    live TINYINT AS (CASE WHEN status <= 2 THEN 1 END) STORED,
    holds_units BOOLEAN NOT NULL,
    stored_at DATETIME(6) NOT NULL,
    pay_within INT UNSIGNED,
    pay_by DATETIME(6),
    updated_at DATETIME(6),
    -- The number of the sale's change that closed the order.
    closed_by BIGINT UNSIGNED,
    payment_ref VARBINARY(128),
    idempotency_key VARBINARY(255),
    email VARBINARY(254),
    metadata VARBINARY(1024),
    -- Also the index of a buyer's orders. It is the only secondary one, because each slows every insert.
    UNIQUE KEY one_live_order (buyer_id, sale_no, live)
) ENGINE = InnoDB;

-- The tables below have one row for a transaction, not for an order. Lists of ids have 16 bytes each.

CREATE TABLE IF NOT EXISTS deadlines (
    id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
    pay_by DATETIME(6) NOT NULL,
    order_ids MEDIUMBLOB NOT NULL,
    KEY due (pay_by)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS events (
    -- In the order of commits, and never below the time in microseconds, so it also rises across a restore.
    batch BIGINT UNSIGNED NOT NULL PRIMARY KEY,
    at DATETIME(6) NOT NULL,
    -- JSON: for each run of orders, what happened to them and why.
    runs MEDIUMBLOB NOT NULL,
    order_ids MEDIUMBLOB NOT NULL
) ENGINE = InnoDB;

-- Changes that Redis has not applied yet.
CREATE TABLE IF NOT EXISTS sale_changes (
    sale_no INT UNSIGNED NOT NULL,
    number BIGINT UNSIGNED NOT NULL,
    body MEDIUMBLOB NOT NULL,
    PRIMARY KEY (sale_no, number)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS room_joins (
    sale_no INT UNSIGNED NOT NULL,
    first_ticket INT UNSIGNED NOT NULL,
    buyers MEDIUMBLOB NOT NULL,
    PRIMARY KEY (sale_no, first_ticket)
) ENGINE = InnoDB;

-- How far each partition of the orders topic is stored.
CREATE TABLE IF NOT EXISTS positions (
    partition_no INT NOT NULL PRIMARY KEY,
    next_offset BIGINT NOT NULL,
    -- An order that was made later than this cannot be known yet, which saves looking it up.
    newest_order_at DATETIME(6) NOT NULL
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS counters (
    name VARBINARY(16) NOT NULL PRIMARY KEY,
    value BIGINT UNSIGNED NOT NULL
) ENGINE = InnoDB;

INSERT INTO counters VALUES ('ban', 0), ('event', 0), ('sale', 0) ON DUPLICATE KEY UPDATE value = value;

-- Payments that the shop owes back. The key makes a repeated notice raise no second event.
CREATE TABLE IF NOT EXISTS refunds_due (
    order_id BINARY(16) NOT NULL,
    payment_ref VARBINARY(128) NOT NULL,
    at DATETIME(6) NOT NULL,
    PRIMARY KEY (order_id, payment_ref)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS dead_letters (
    -- The order's id if the record is a valid order, else a hash of its place and bytes.
    id BINARY(16) NOT NULL PRIMARY KEY,
    is_order BOOLEAN NOT NULL,
    sale_no INT UNSIGNED,
    partition_no INT NOT NULL,
    record_offset BIGINT NOT NULL,
    record_key MEDIUMBLOB NOT NULL,
    payload MEDIUMBLOB NOT NULL,
    reason VARBINARY(32) NOT NULL,
    detail BLOB NOT NULL,
    -- 0 open, 1 replayed, 2 discarded.
    state TINYINT UNSIGNED NOT NULL DEFAULT 0,
    failed_at DATETIME(6) NOT NULL,
    closed_at DATETIME(6),
    KEY by_sale (sale_no, state),
    KEY by_state (state)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS bans (
    buyer_id VARBINARY(128) NOT NULL PRIMARY KEY,
    banned BOOLEAN NOT NULL,
    version BIGINT UNSIGNED NOT NULL,
    -- Whether the epochs topic has this version.
    published BOOLEAN NOT NULL,
    KEY unpublished (published)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS operator_actions (
    id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
    at DATETIME(6) NOT NULL,
    operator VARBINARY(128) NOT NULL,
    action VARBINARY(32) NOT NULL,
    sale_no INT UNSIGNED,
    detail MEDIUMBLOB NOT NULL,
    KEY by_sale (sale_no)
) ENGINE = InnoDB;

-- How far each receiver of notices has got in the events, and which worker serves it.
CREATE TABLE IF NOT EXISTS receivers (
    name VARBINARY(80) NOT NULL PRIMARY KEY,
    batch BIGINT UNSIGNED NOT NULL,
    position INT UNSIGNED NOT NULL,
    owner BIGINT UNSIGNED NOT NULL DEFAULT 0,
    owned_until DATETIME(6) NOT NULL DEFAULT '1970-01-01'
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS notice_retries (
    receiver VARBINARY(80) NOT NULL,
    batch BIGINT UNSIGNED NOT NULL,
    position INT UNSIGNED NOT NULL,
    attempts INT UNSIGNED NOT NULL,
    -- NULL once the attempts are used up.
    due_at DATETIME(6),
    last_error BLOB NOT NULL,
    PRIMARY KEY (receiver, batch, position),
    KEY due (receiver, due_at)
) ENGINE = InnoDB;

CREATE OR REPLACE SQL SECURITY INVOKER VIEW orders_report AS
SELECT
    LOWER(HEX(o.id)) AS id,
    CONVERT(s.id USING utf8mb4) COLLATE {exact} AS sale_id,
    CONVERT(v.id USING utf8mb4) COLLATE {exact} AS variant,
    CONVERT(v.sku USING utf8mb4) COLLATE {exact} AS sku,
    CONVERT(o.buyer_id USING utf8mb4) COLLATE {exact} AS buyer_id,
    o.quantity,
    CAST(
        IF(o.pay_with = 0, o.unit_amount * o.quantity, 0)
        * CASE s.decimals WHEN 0 THEN 1 WHEN 1 THEN 0.1 WHEN 2 THEN 0.01 WHEN 3 THEN 0.001 ELSE 0.0001 END
        AS DECIMAL(20, 4)
    ) AS total,
    s.currency,
    ELT(o.status, 'pending_payment', 'confirmed', 'refunded', 'cancelled', 'expired') AS status,
    CONVERT(o.payment_ref USING utf8mb4) COLLATE {exact} AS payment_ref,
    TIMESTAMPADD(MICROSECOND, CAST(CONV(SUBSTRING(HEX(o.id), 9, 11), 16, 10) AS SIGNED) * 1000, CAST('1970-01-01' AS DATETIME(6))) AS created_at,
    COALESCE(o.updated_at, o.stored_at) AS updated_at,
    IF(o.pay_with = 0, o.unit_amount * o.quantity, 0) AS total_minor,
    IF(o.pay_with = 1, o.unit_amount * o.quantity, NULL) AS points_total
FROM orders o
JOIN sales s ON s.number = o.sale_no
JOIN variants v ON v.sale_no = o.sale_no AND v.position = o.variant
WHERE o.status <> 6;
