-- Format 1. Times are milliseconds of the store's own time; witness.rs describes it and the checks.
CREATE TABLE redrive_ledger (
    format integer NOT NULL,
    identity bigint NOT NULL,
    fills bigint NOT NULL DEFAULT 0,
    held bigint NOT NULL DEFAULT 0,
    time bigint NOT NULL,
    skew bigint NOT NULL DEFAULT 0,
    -- How keys were lost, until that is accepted, and the identities that have been.
    lost text,
    losses bigint[] NOT NULL DEFAULT '{}'
);
INSERT INTO redrive_ledger (format, identity, time)
    VALUES (1, 1 + random() * 2 ^ 62, extract(epoch FROM clock_timestamp()) * 1000);

CREATE TABLE redrive_records (
    slot bytea PRIMARY KEY,
    account bytea NOT NULL,
    expires bigint NOT NULL,
    -- The bytes that the account is charged for. They lag behind a commit until the next swap.
    charged bigint NOT NULL,
    record bytea NOT NULL
);
CREATE INDEX redrive_records_by_expiry ON redrive_records (expires);

-- A record starts with 49 bytes of version and claim, and then its state, where 0 and 4 are work that
-- has not ended. Such a record's renewals are kept here, and count while they start as it does. A
-- change to its own row would fail the handler's transaction under REPEATABLE READ or SERIALIZABLE.
CREATE TABLE redrive_renewals (slot bytea PRIMARY KEY, expires bigint NOT NULL, record bytea NOT NULL);

CREATE TABLE redrive_accounts (account bytea PRIMARY KEY, keys bigint NOT NULL, bytes bigint NOT NULL);

CREATE OR REPLACE FUNCTION redrive_truncated() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM redrive_accounts;
    DELETE FROM redrive_renewals;
    UPDATE redrive_ledger SET held = 0, lost = 'the table redrive_records was truncated' WHERE held > 0;
    RETURN NULL;
END $$;
CREATE TRIGGER truncated AFTER TRUNCATE ON redrive_records EXECUTE FUNCTION redrive_truncated();

-- Runs in a handler's transaction, so it touches that run's row and nothing else. Its parameter is
-- the slot and the new record.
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

CREATE OR REPLACE FUNCTION redrive_charge(owner bytea, more_keys bigint, more_bytes bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO redrive_accounts AS was VALUES (owner, more_keys, more_bytes)
        ON CONFLICT (account) DO UPDATE SET keys = was.keys + more_keys, bytes = was.bytes + more_bytes;
    IF more_keys < 0 THEN
        DELETE FROM redrive_accounts WHERE account = owner AND keys <= 0;
    END IF;
END $$;

-- Makes a batch of swaps. Batches take turns, which keeps the counts exact. A batch never waits for
-- a row that a handler's transaction has locked, since every other batch would wait with it.
-- The planner's settings keep a plan that was made for an empty table from scanning a large one.
-- Outcomes: 0 done, 1 found something else, 2 full, 3 over quota, 4 locked.
CREATE OR REPLACE FUNCTION redrive_swap(
    slots bytea[], accounts bytea[], expecteds bytea[], news bytea[], retentions bigint[],
    max_keys bigint[], max_account_keys bigint[], max_account_bytes bigint[],
    seen_identity bigint, seen_fills bigint, seen_time bigint, accept_loss boolean,
    jump_millis bigint, reclaims bigint[],
    OUT outcomes smallint[], OUT founds bytea[], OUT mark bigint[], OUT loss text
) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET lock_timeout = '5s'
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    before redrive_ledger;
    ledger redrive_ledger;
    job record;
    stored redrive_records;
    renewed redrive_renewals;
    used redrive_accounts;
    live bytea;
    outcome smallint;
    wall bigint;
    now bigint;
    most bigint;
    wrote boolean := false;
BEGIN
    PERFORM pg_advisory_xact_lock(x'72647276'::integer, 'redrive_ledger'::regclass::oid::integer);
    SELECT * INTO STRICT before FROM redrive_ledger;
    ledger := before;
    outcomes := '{}';
    founds := '{}';

    IF seen_identity <> ledger.identity OR ledger.fills < seen_fills THEN
        IF seen_identity <> 0 AND seen_identity <> ALL (ledger.losses) THEN
            ledger.losses := ledger.losses || seen_identity;
            ledger.lost := 'the ledger''s tables in Postgres were dropped or replaced';
            IF seen_identity = ledger.identity THEN
                ledger.identity := 1 + random() * 2 ^ 62;
                ledger.lost := 'Postgres has gone back to an earlier state';
            END IF;
        END IF;
        seen_time := 0;
    END IF;
    IF accept_loss THEN
        ledger.lost := NULL;
    END IF;

    wall := extract(epoch FROM clock_timestamp()) * 1000;
    now := greatest(wall - ledger.skew, ledger.time);
    IF now > greatest(ledger.time, seen_time) + jump_millis THEN
        now := greatest(ledger.time, seen_time);
    END IF;
    ledger.skew := wall - now;

    FOR job IN
        SELECT * FROM unnest(slots, accounts, expecteds, news, retentions, max_keys, max_account_keys,
            max_account_bytes) AS job (slot, account, expected, new, retention, total, keys, bytes)
        WHERE ledger.lost IS NULL
    LOOP
        SELECT * INTO stored FROM redrive_records WHERE slot = job.slot;
        renewed := NULL;
        IF FOUND THEN
            SELECT * INTO renewed FROM redrive_renewals WHERE slot = job.slot;
        END IF;
        live := CASE
            WHEN substring(renewed.record FOR 50) = substring(stored.record FOR 50)
                THEN CASE WHEN now < renewed.expires THEN renewed.record END
            WHEN substring(renewed.record FOR 49) = substring(stored.record FOR 49)
                -- The handler has committed since, which leaves the expiry as it was.
                THEN CASE WHEN now < renewed.expires THEN stored.record END
            WHEN now < stored.expires THEN stored.record END;
        outcome := CASE WHEN live IS DISTINCT FROM job.expected THEN 1 ELSE 0 END;

        IF outcome = 1 THEN
            IF stored.charged <> length(live) THEN
                UPDATE redrive_records SET charged = length(live) WHERE slot =
                    (SELECT slot FROM redrive_records WHERE slot = job.slot FOR UPDATE SKIP LOCKED);
                IF FOUND THEN
                    PERFORM redrive_charge(stored.account, 0, length(live) - stored.charged);
                END IF;
            END IF;
        ELSIF substring(live FROM 50 FOR 1) IN ('\x00', '\x04') AND length(job.new) = length(live)
            AND substring(job.new FOR 50) = substring(live FOR 50) THEN
            INSERT INTO redrive_renewals VALUES (job.slot, now + job.retention, job.new)
                ON CONFLICT (slot) DO UPDATE SET expires = excluded.expires, record = excluded.record;
            renewed := NULL;
            wrote := true;
        ELSIF live IS NOT NULL AND job.new IS NOT NULL THEN
            UPDATE redrive_records
                SET expires = now + job.retention, charged = length(job.new), record = job.new
                WHERE slot = (SELECT slot FROM redrive_records
                    WHERE slot = job.slot AND record = stored.record FOR UPDATE SKIP LOCKED);
            IF FOUND THEN
                PERFORM redrive_charge(stored.account, 0, length(job.new) - stored.charged);
                wrote := true;
            ELSE
                outcome := 4;
            END IF;
        ELSIF stored.slot IS NOT NULL THEN
            DELETE FROM redrive_records WHERE slot = (SELECT slot FROM redrive_records
                WHERE slot = job.slot AND record = stored.record FOR UPDATE SKIP LOCKED);
            IF FOUND THEN
                PERFORM redrive_charge(stored.account, -1, -stored.charged);
                ledger.held := ledger.held - 1;
            ELSE
                outcome := 4;
            END IF;
        END IF;

        IF outcome = 0 AND renewed.slot IS NOT NULL THEN
            DELETE FROM redrive_renewals WHERE slot = job.slot;
        END IF;

        IF outcome = 0 AND live IS NULL AND job.new IS NOT NULL THEN
            FOREACH most IN ARRAY reclaims LOOP
                FOR stored IN
                    DELETE FROM redrive_records WHERE slot = ANY (ARRAY(SELECT slot FROM redrive_records AS due
                        WHERE expires <= now
                        AND now >= coalesce((SELECT expires FROM redrive_renewals WHERE slot = due.slot), now)
                        ORDER BY expires LIMIT most FOR UPDATE SKIP LOCKED))
                    RETURNING slot, account, expires, charged, NULL::bytea
                LOOP
                    DELETE FROM redrive_renewals WHERE slot = stored.slot;
                    PERFORM redrive_charge(stored.account, -1, -stored.charged);
                    ledger.held := ledger.held - 1;
                END LOOP;
                SELECT * INTO used FROM redrive_accounts WHERE account = job.account;
                outcome := CASE
                    WHEN ledger.held >= job.total THEN 2
                    WHEN coalesce(used.keys, 0) >= job.keys OR coalesce(used.bytes, 0) >= job.bytes THEN 3
                    ELSE 0 END;
                EXIT WHEN outcome = 0;
            END LOOP;
            IF outcome = 0 THEN
                INSERT INTO redrive_records
                    VALUES (job.slot, job.account, now + job.retention, length(job.new), job.new);
                PERFORM redrive_charge(job.account, 1, length(job.new));
                ledger.held := ledger.held + 1;
                ledger.fills := ledger.fills + 1;
            END IF;
        END IF;
        outcomes := outcomes || outcome;
        founds := array_append(founds, CASE WHEN outcome = 1 THEN live END);
    END LOOP;

    IF wrote OR ledger IS DISTINCT FROM before OR now - ledger.time > jump_millis / 2 THEN
        UPDATE redrive_ledger SET identity = ledger.identity, fills = ledger.fills, held = ledger.held,
            time = now, skew = ledger.skew, lost = ledger.lost, losses = ledger.losses;
        IF current_setting('synchronous_commit') = 'off' THEN
            PERFORM set_config('synchronous_commit', 'on', true);
        END IF;
    ELSE
        -- At most a charge was brought up to date, which is not worth an fsync.
        PERFORM set_config('synchronous_commit', 'off', true);
    END IF;
    mark := ARRAY[ledger.identity, ledger.fills, now];
    loss := ledger.lost;
END $$;
