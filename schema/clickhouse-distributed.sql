-- Spreads the tables of clickhouse.sql over the cluster named everprof in <remote_servers>.
-- Run it once on every server, after that file and before the first push. Pushes and queries then
-- go to any of the servers, unchanged.
--
-- FINAL sees one shard at a time, so a row that is sent again must reach the shard that has it.
-- Never shard by rand(), or by a name, which can change.

CREATE DATABASE IF NOT EXISTS everprof_shard;

RENAME TABLE everprof.samples TO everprof_shard.samples,
             everprof.waits TO everprof_shard.waits,
             everprof.epochs TO everprof_shard.epochs,
             everprof.gaps TO everprof_shard.gaps;

CREATE TABLE everprof.samples AS everprof_shard.samples
ENGINE = Distributed(everprof, everprof_shard, samples, id);

CREATE TABLE everprof.waits AS everprof_shard.waits
ENGINE = Distributed(everprof, everprof_shard, waits, id);

CREATE TABLE everprof.epochs AS everprof_shard.epochs
ENGINE = Distributed(everprof, everprof_shard, epochs, cityHash64(run));

CREATE TABLE everprof.gaps AS everprof_shard.gaps
ENGINE = Distributed(everprof, everprof_shard, gaps, cityHash64(run));
