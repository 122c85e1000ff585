-- `action` is one of `log.Event`. What format 1 said in words gets a column or an event.
DROP TRIGGER log_stays;
ALTER TABLE log ADD COLUMN restored INTEGER NOT NULL DEFAULT 0; -- it came from another folder
UPDATE log SET restored = 1, action = replace(action, ' (restored)', '') WHERE action LIKE '% (restored)';
UPDATE log SET action = 'set aside' WHERE action = 'adjust' AND instr(detail, 'model is unset');
CREATE TRIGGER log_stays BEFORE UPDATE ON log BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

-- Every recent request, stored with its change. The monitor answers it here.
ALTER TABLE requests RENAME TO old_requests;
CREATE TABLE requests (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    t_us INTEGER NOT NULL,
    id TEXT, -- the sender's, so that a repeat gets the same reply and has no effect
    request BLOB,
    answer TEXT NOT NULL,
    entry INTEGER NOT NULL DEFAULT 0, -- the log's last `n` once the change was made
    switch TEXT, -- the selected recipe before and after, if they differ
    refusal TEXT
);
CREATE INDEX requests_by_id ON requests (id);
CREATE INDEX requests_by_time ON requests (t_us);
INSERT INTO requests (id, t_us, request, answer) SELECT id, t_us, request, answer FROM old_requests;
DROP TABLE old_requests;
