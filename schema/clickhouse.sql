-- The tables that `everprof push` fills, for one server:
--     clickhouse-client --multiquery < clickhouse.sql
-- For a cluster, run this and then clickhouse-distributed.sql on every server.
--
-- A row may be sent more than once, so read each table with FINAL.
-- Columns and a TTL may be added. ORDER BY is what makes a sample count once: keep its columns.

CREATE DATABASE IF NOT EXISTS everprof;

CREATE TABLE IF NOT EXISTS everprof.samples (
    time DateTime('UTC'),
    host String,
    event String,
    app String,
    cgroup String,
    unit String,
    container String,
    job String,
    rank Int32,
    image String,
    image_id String,
    symbol String,
    file_offset UInt64,
    stack Array(String),
    samples UInt64,
    count UInt64,
    id UInt64,
    run String,
    slice UInt64,
    `function` String DEFAULT symbol,
    language String DEFAULT 'native',
    function_file String
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMMDD(time)
ORDER BY (toStartOfHour(time), image_id, host, file_offset, id, run, slice);

CREATE TABLE IF NOT EXISTS everprof.waits (
    time DateTime('UTC'),
    host String,
    event String,
    state String,
    throttled UInt8,
    app String,
    cgroup String,
    unit String,
    container String,
    job String,
    rank Int32,
    image String,
    image_id String,
    symbol String,
    file_offset UInt64,
    stack Array(String),
    samples UInt64,
    count UInt64,
    id UInt64,
    run String,
    slice UInt64,
    `function` String DEFAULT symbol,
    language String DEFAULT 'native',
    function_file String
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMMDD(time)
ORDER BY (toStartOfHour(time), image_id, host, file_offset, id, run, slice);

CREATE TABLE IF NOT EXISTS everprof.epochs (
    host String,
    from_time DateTime('UTC'),
    to_time DateTime('UTC'),
    selection String,
    run String,
    first_slice UInt64,
    last_slice UInt64
) ENGINE = ReplacingMergeTree
ORDER BY (run, first_slice, selection);

CREATE TABLE IF NOT EXISTS everprof.gaps (
    host String,
    from_time DateTime('UTC'),
    to_time DateTime('UTC'),
    reason String,
    run String,
    first_slice UInt64,
    last_slice UInt64
) ENGINE = ReplacingMergeTree
ORDER BY (run, first_slice);
