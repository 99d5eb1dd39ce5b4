-- Brings the tables of format 1 to format 2. Run schema.sql after it, in the same transaction.
-- No statement reads the records, so it takes as long for a large ledger as for an empty one.
DROP FUNCTION redrive_swap, redrive_charge;
ALTER TABLE redrive_ledger DROP fills, DROP held, ADD PRIMARY KEY (format),
    ADD epoch bigint NOT NULL DEFAULT 1 + random() * 2 ^ 62;
UPDATE redrive_ledger SET format = 2;
ALTER TABLE redrive_records DROP charged;
INSERT INTO redrive_accounts SELECT '', sum(keys), sum(bytes) FROM redrive_accounts HAVING count(*) > 0;
