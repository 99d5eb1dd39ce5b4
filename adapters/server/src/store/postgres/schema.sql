-- Format 2 of redrive-server's ledger. Run it in one transaction; running it again is harmless.
-- Times are milliseconds of the store's own time, which witness.rs describes.

-- One row. Requests only read it, except when keys are lost or the time is written down.
CREATE TABLE IF NOT EXISTS redrive_ledger (
    format integer PRIMARY KEY,
    identity bigint NOT NULL DEFAULT 1 + random() * 2 ^ 62,
    time bigint NOT NULL DEFAULT extract(epoch FROM now()) * 1000,
    skew bigint NOT NULL DEFAULT 0,
    -- How keys were lost, until that is accepted.
    lost text,
    -- The identities and epochs whose loss has been reported, so that no server reports it again.
    losses bigint[] NOT NULL DEFAULT '{}',
    epoch bigint NOT NULL DEFAULT 1 + random() * 2 ^ 62
);
INSERT INTO redrive_ledger (format) SELECT 2 WHERE NOT EXISTS (SELECT FROM redrive_ledger);

-- A record starts with 49 bytes that name its run. If the next is 0 or 4, the run has not ended.
CREATE TABLE IF NOT EXISTS redrive_records (
    slot bytea PRIMARY KEY, account bytea NOT NULL, expires bigint NOT NULL, record bytea NOT NULL
);
CREATE INDEX IF NOT EXISTS redrive_records_by_expiry ON redrive_records (expires);

-- Renewing a lease in the record's own row would fail a handler under REPEATABLE READ.
CREATE TABLE IF NOT EXISTS redrive_renewals (
    slot bytea PRIMARY KEY, expires bigint NOT NULL, record bytea NOT NULL
);

-- Each server's latest mark. It is replaced, not updated, so no row gathers versions.
CREATE TABLE IF NOT EXISTS redrive_marks (server bigint, mark bigint, PRIMARY KEY (server, mark));

-- Approximate. The row with the empty account is the total.
CREATE TABLE IF NOT EXISTS redrive_accounts (
    account bytea PRIMARY KEY, keys bigint NOT NULL, bytes bigint NOT NULL
);

CREATE OR REPLACE FUNCTION redrive_truncated() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE redrive_ledger SET lost = 'the table redrive_records was truncated'
        WHERE EXISTS (SELECT FROM redrive_records);
    DELETE FROM redrive_renewals;
    DELETE FROM redrive_accounts;
    RETURN NULL;
END $$;
DROP TRIGGER IF EXISTS truncated ON redrive_records;
CREATE TRIGGER truncated BEFORE TRUNCATE ON redrive_records EXECUTE FUNCTION redrive_truncated();

-- Runs in a handler's transaction. Its parameter is the slot and the new record.
-- Here and below, the settings keep a plan made for an empty table from scanning a large one.
CREATE OR REPLACE FUNCTION redrive_commit(answer bytea) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    UPDATE redrive_records SET record = substring(answer FROM 33)
        WHERE slot = substring(answer FOR 32)
        AND substring(record FOR 49) = substring(answer FROM 33 FOR 49)
        AND get_byte(record, 49) IN (0, 4);
    IF NOT FOUND THEN
        RAISE 'this run no longer holds its idempotency key, so its work must not be committed';
    END IF;
END $$;

-- A slot's row, as its last renewal left it.
CREATE OR REPLACE FUNCTION redrive_latest(wanted bytea)
RETURNS TABLE (account bytea, expires bigint, record bytea) LANGUAGE sql STABLE AS $$
    SELECT account, greatest(stored.expires, renewed.expires),
        CASE WHEN substring(renewed.record FOR 50) = substring(stored.record FOR 50)
            THEN renewed.record ELSE stored.record END
    FROM redrive_records AS stored LEFT JOIN redrive_renewals AS renewed USING (slot)
    WHERE slot = wanted
$$;

-- One compare-and-swap. It never waits for a handler's transaction, or its batch would wait too.
CREATE OR REPLACE FUNCTION redrive_swap(
    key bytea, filler bytea, expected bytea, new bytea, retention bigint, has_room boolean, now bigint,
    OUT outcome text, OUT live bytea, OUT owner bytea, OUT old_size integer
) LANGUAGE plpgsql AS $$
DECLARE
    was record;
    until CONSTANT bigint := now + retention;
BEGIN
    SELECT * INTO was FROM redrive_latest(key);
    outcome := 'done';
    owner := coalesce(was.account, filler);
    old_size := length(was.record);
    live := CASE WHEN now < was.expires THEN was.record END;
    IF live IS DISTINCT FROM expected THEN
        outcome := 'found';
    ELSIF expected IS NULL AND (new IS NULL OR NOT has_room) THEN
        outcome := 'empty';
    ELSIF was.record IS NULL THEN
        INSERT INTO redrive_records VALUES (key, owner, until, new) ON CONFLICT (slot) DO NOTHING;
        outcome := CASE WHEN FOUND THEN 'done' ELSE 'busy' END;
    ELSIF NOT EXISTS (SELECT FROM redrive_records WHERE slot = key FOR UPDATE SKIP LOCKED) THEN
        outcome := 'busy';
    ELSIF NOT EXISTS (SELECT FROM redrive_latest(key) AS locked WHERE locked = was) THEN
        -- It changed between the first look and the lock.
        outcome := 'busy';
    ELSIF substring(new FOR 50) = substring(expected FOR 50)
        AND substring(new FROM 50 FOR 1) IN ('\x00', '\x04') THEN
        INSERT INTO redrive_renewals VALUES (key, until, new)
            ON CONFLICT (slot) DO UPDATE SET expires = until, record = new;
    ELSIF new IS NULL THEN
        DELETE FROM redrive_renewals WHERE slot = key;
        DELETE FROM redrive_records WHERE slot = key;
    ELSE
        DELETE FROM redrive_renewals WHERE slot = key;
        UPDATE redrive_records SET expires = until, record = new WHERE slot = key;
    END IF;
END $$;

-- Checks what a server remembers, makes its swaps unless keys were lost, and leaves its mark.
-- A server whose work commits with its keys has no mark, and carries on after a rollback.
CREATE OR REPLACE FUNCTION redrive_batch(
    caller bigint, seen_identity bigint, seen_epoch bigint, seen_time bigint, INOUT own_mark bigint,
    slots bytea[], accounts bytea[], expecteds bytea[], news bytea[], retentions bigint[], rooms boolean[],
    OUT loss text, OUT ledger_identity bigint, OUT ledger_epoch bigint, OUT now bigint,
    OUT outcomes text[], OUT lives bytea[], OUT owners bytea[], OUT old_sizes integer[]
) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    rolled_back CONSTANT text := 'Postgres has gone back to an earlier state';
    ledger redrive_ledger;
    wall bigint;
    oldest_mark bigint;
    swap record;
    filled boolean := false;
BEGIN
    SELECT * INTO STRICT ledger FROM redrive_ledger;
    wall := extract(epoch FROM clock_timestamp()) * 1000;
    now := greatest(wall - ledger.skew, ledger.time);
    IF now > greatest(ledger.time, seen_time) + 60000 THEN
        now := greatest(ledger.time, seen_time);
    END IF;
    IF now <> wall - ledger.skew OR now > ledger.time + 30000 THEN
        UPDATE redrive_ledger SET time = now, skew = wall - now
            WHERE format = (SELECT format FROM redrive_ledger FOR UPDATE SKIP LOCKED);
    END IF;

    oldest_mark := (now - 30 * 86400000::bigint) * 1000;
    IF seen_identity <> ledger.identity THEN
        UPDATE redrive_ledger SET losses = losses || seen_identity,
            lost = 'the ledger''s tables in Postgres were dropped or replaced'
            WHERE seen_identity <> 0 AND seen_identity <> ALL (losses);
    ELSIF own_mark >= oldest_mark
        AND NOT EXISTS (SELECT FROM redrive_marks WHERE server = caller AND mark >= own_mark) THEN
        UPDATE redrive_ledger SET losses = losses || seen_epoch, epoch = DEFAULT,
            lost = coalesce(lost, rolled_back) WHERE seen_epoch <> ALL (losses);
    END IF;
    SELECT identity, epoch, CASE WHEN own_mark IS NULL THEN nullif(lost, rolled_back) ELSE lost END
        INTO ledger_identity, ledger_epoch, loss FROM redrive_ledger;
    IF loss IS NOT NULL THEN
        RETURN;
    END IF;

    FOR n IN 1 .. cardinality(slots) LOOP
        swap := redrive_swap(slots[n], accounts[n], expecteds[n], news[n], retentions[n], rooms[n], now);
        outcomes[n] := swap.outcome;
        lives[n] := CASE WHEN swap.outcome = 'found' THEN swap.live END;
        owners[n] := swap.owner;
        old_sizes[n] := swap.old_size;
        filled := filled OR swap.outcome = 'done' AND expecteds[n] IS NULL;
    END LOOP;

    IF own_mark IS NULL THEN
        -- The handler's own commit flushes its reservation, and one that is lost fails that commit.
        PERFORM set_config('synchronous_commit', 'off', true);
    ELSIF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    IF own_mark = 0 THEN
        DELETE FROM redrive_marks WHERE mark < oldest_mark;
    END IF;
    IF own_mark IS NOT NULL AND (filled OR seen_epoch <> ledger_epoch) THEN
        DELETE FROM redrive_marks
            WHERE server = caller AND mark BETWEEN own_mark AND greatest(own_mark + 1, now * 1000);
        own_mark := greatest(own_mark + 1, now * 1000);
        INSERT INTO redrive_marks VALUES (caller, own_mark);
    END IF;
END $$;

-- Deletes some of the records that expired in a span of time, and brings the counts up to date
-- with those and with a server's own changes. Gives the first expiry that is left.
CREATE OR REPLACE FUNCTION redrive_tidy(
    since bigint, now bigint, most integer, accounts bytea[], more_keys bigint[], more_bytes bigint[],
    OUT deleted bigint, OUT next_expiry bigint
) LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    emptied bytea[];
BEGIN
    WITH gone AS (
        DELETE FROM redrive_records WHERE slot = ANY (ARRAY(
            SELECT slot FROM redrive_records AS due WHERE expires BETWEEN since AND now
            AND (SELECT expires FROM redrive_latest(due.slot)) <= now
            ORDER BY expires LIMIT most FOR UPDATE SKIP LOCKED))
        RETURNING slot, account, -1 AS keys, -length(record) AS bytes
    ), renewals AS (
        DELETE FROM redrive_renewals WHERE slot = ANY (ARRAY(SELECT slot FROM gone))
    ), counted AS (
        INSERT INTO redrive_accounts AS was
        SELECT coalesce(account, ''), sum(keys), sum(bytes) FROM (
            SELECT account, keys, bytes FROM gone
            UNION ALL SELECT * FROM unnest(accounts, more_keys, more_bytes)
        ) AS changes GROUP BY ROLLUP (account) HAVING count(*) > 0 ORDER BY 1
        ON CONFLICT (account)
        DO UPDATE SET keys = was.keys + excluded.keys, bytes = was.bytes + excluded.bytes
        RETURNING account, keys
    )
    SELECT (SELECT count(*) FROM gone), ARRAY(SELECT account FROM counted WHERE keys <= 0)
        INTO deleted, emptied;
    DELETE FROM redrive_accounts WHERE account = ANY (emptied);
    SELECT min(expires) INTO next_expiry FROM redrive_records WHERE expires >= since;
END $$;
