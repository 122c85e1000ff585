-- Format 1 of meltwatch.sqlite. Times are Unix microseconds.

CREATE TABLE state (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

-- Who changed or acknowledged what. A running monitor follows it.
CREATE TABLE log (
    n INTEGER PRIMARY KEY,
    t_us INTEGER NOT NULL,
    who TEXT NOT NULL,
    via TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT,
    detail TEXT NOT NULL
);
CREATE INDEX log_by_time ON log (t_us);
CREATE TRIGGER log_keeps BEFORE DELETE ON log BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER log_stays BEFORE UPDATE ON log BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

-- Requests over MQTT that were carried out, so that a repeat gets the same reply and has no effect.
CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    t_us INTEGER NOT NULL,
    request BLOB NOT NULL,
    answer TEXT NOT NULL
);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    source TEXT NOT NULL,
    started_us INTEGER NOT NULL,
    alive_us INTEGER NOT NULL -- the last moment at which the monitor is known to have run
);

-- What each `settings` number of a run's frames stands for.
CREATE TABLE run_settings (
    run TEXT NOT NULL,
    number INTEGER NOT NULL,
    t_us INTEGER NOT NULL,
    settings TEXT NOT NULL,
    capture TEXT,
    PRIMARY KEY (run, number)
);

-- A job that is opened again has a row for each spell.
CREATE TABLE jobs (name TEXT NOT NULL, started_us INTEGER NOT NULL, ended_us INTEGER);
CREATE INDEX jobs_by_name ON jobs (name);
CREATE INDEX jobs_open ON jobs (ended_us) WHERE ended_us IS NULL;

CREATE TABLE alarms (
    id TEXT PRIMARY KEY,
    job TEXT,
    raised_us INTEGER NOT NULL,
    active INTEGER NOT NULL,
    acknowledged INTEGER NOT NULL,
    message TEXT NOT NULL -- the latest revision
);
CREATE INDEX alarms_by_job ON alarms (job, raised_us);
CREATE INDEX alarms_by_time ON alarms (raised_us);
CREATE INDEX alarms_active ON alarms (raised_us) WHERE active;
CREATE INDEX alarms_unacknowledged ON alarms (raised_us) WHERE NOT acknowledged;

CREATE TABLE outbox (
    n INTEGER PRIMARY KEY,
    alarm TEXT NOT NULL,
    revision INTEGER NOT NULL,
    message TEXT NOT NULL,
    UNIQUE (alarm, revision)
);

-- `configured` is what the settings last said, and `current` what is in force.
CREATE TABLE recipes (
    name TEXT PRIMARY KEY,
    offered INTEGER NOT NULL, -- whether the settings still have it
    configured TEXT NOT NULL,
    current TEXT NOT NULL
);

-- Every frame's `frame` message, in append-only segments of about a second: JSON lines in zstd.
CREATE TABLE verdicts (
    run TEXT NOT NULL,
    first_seq INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    job TEXT,
    lines BLOB NOT NULL,
    UNIQUE (run, last_seq)
);
CREATE INDEX verdicts_by_job ON verdicts (job);

-- Consecutive frames within one millimetre of path and one second. `lost` came among or just
-- before them. Queries about places and times read these, not the verdicts.
CREATE TABLE stretches (
    run TEXT NOT NULL,
    first_seq INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    first_us INTEGER NOT NULL,
    last_us INTEGER NOT NULL,
    job TEXT,
    layer INTEGER,
    track INTEGER,
    x_mm REAL, -- NULL while the context is stale
    y_mm REAL,
    z_mm REAL,
    settings INTEGER NOT NULL,
    ok INTEGER NOT NULL,
    defect INTEGER NOT NULL,
    idle INTEGER NOT NULL,
    unknown INTEGER NOT NULL,
    lost INTEGER NOT NULL,
    peak_score REAL
);
CREATE INDEX stretches_by_layer ON stretches (job, layer, first_us);
CREATE INDEX stretches_of_note ON stretches (job, layer) WHERE defect OR unknown OR lost;

CREATE TABLE layers (
    job TEXT,
    layer INTEGER,
    unit TEXT, -- of the widths
    first_us INTEGER NOT NULL,
    last_us INTEGER NOT NULL,
    ok INTEGER NOT NULL,
    defect INTEGER NOT NULL,
    idle INTEGER NOT NULL,
    unknown INTEGER NOT NULL,
    lost INTEGER NOT NULL,
    widths INTEGER NOT NULL,
    width_sum REAL NOT NULL,
    width_square_sum REAL NOT NULL
);
CREATE UNIQUE INDEX layers_once ON layers (ifnull(job, 0), ifnull(layer, ''), ifnull(unit, ''));
CREATE INDEX layers_by_job ON layers (job);

-- How many frames scored from bin / 200 up to (bin + 1) / 200.
CREATE TABLE scores (job TEXT, model TEXT NOT NULL, bin INTEGER NOT NULL, frames INTEGER NOT NULL);
CREATE UNIQUE INDEX scores_once ON scores (model, ifnull(job, 0), bin);

-- How a shadow model's flags compare with the active model's.
CREATE TABLE shadows (
    shadow TEXT NOT NULL,
    active TEXT NOT NULL,
    frames INTEGER NOT NULL,
    only_shadow INTEGER NOT NULL,
    only_active INTEGER NOT NULL,
    PRIMARY KEY (shadow, active)
);

-- The frames whose pixels are kept.
CREATE TABLE frames (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL,
    seq INTEGER NOT NULL,
    t_us INTEGER NOT NULL,
    job TEXT,
    layer INTEGER,
    track INTEGER,
    x_mm REAL, -- NULL while the context is stale
    y_mm REAL,
    z_mm REAL,
    verdict TEXT NOT NULL,
    score REAL,
    novelty REAL,
    model TEXT,
    settings INTEGER NOT NULL,
    reason TEXT NOT NULL, -- why it was kept
    bytes INTEGER NOT NULL,
    label_id INTEGER, -- the label in force
    UNIQUE (run, seq)
);
CREATE INDEX frames_by_layer ON frames (job, layer, t_us);
CREATE INDEX frames_unlabelled ON frames (reason, id) WHERE label_id IS NULL;
CREATE INDEX frames_labelled ON frames (label_id) WHERE label_id IS NOT NULL;

-- Little-endian values, split into byte planes, in zstd.
CREATE TABLE pixels (
    id INTEGER PRIMARY KEY,
    height INTEGER NOT NULL,
    width INTEGER NOT NULL,
    type TEXT NOT NULL,
    planes BLOB NOT NULL
);
INSERT INTO state VALUES ('pixel_bytes', 0);
CREATE TRIGGER frame_added AFTER INSERT ON frames BEGIN
    UPDATE state SET value = value + new.bytes WHERE key = 'pixel_bytes';
END;
CREATE TRIGGER frame_removed AFTER DELETE ON frames BEGIN
    DELETE FROM pixels WHERE id = old.id;
    UPDATE state SET value = value - old.bytes WHERE key = 'pixel_bytes';
END;

-- One act of labelling, which is undone as a whole: a correction, an import or a reference job.
CREATE TABLE label_sets (
    id INTEGER PRIMARY KEY,
    t_us INTEGER NOT NULL,
    who TEXT NOT NULL,
    via TEXT NOT NULL,
    origin TEXT NOT NULL,
    note TEXT NOT NULL,
    undone_us INTEGER
);

CREATE TABLE labels (
    id INTEGER PRIMARY KEY,
    label_set INTEGER NOT NULL,
    run TEXT NOT NULL,
    first_seq INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    label TEXT NOT NULL,
    somewhere INTEGER NOT NULL -- 0, or the number of a finding that lies somewhere in its ranges
);
CREATE INDEX labels_by_range ON labels (run, last_seq);
CREATE INDEX labels_by_set ON labels (label_set);
CREATE INDEX log_by_subject ON log (subject);
CREATE INDEX stretches_by_seq ON stretches (run, last_seq);

-- Each labelled group is dealt once and for good: to training, or to the gate alone.
CREATE TABLE groups (
    name TEXT PRIMARY KEY,
    recipe TEXT NOT NULL,
    stratum TEXT NOT NULL, -- its rarest class when it was dealt
    reserved INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TRIGGER groups_stay BEFORE UPDATE ON groups BEGIN SELECT RAISE(ABORT, 'groups are dealt for good'); END;

CREATE TABLE retrainings (
    n INTEGER PRIMARY KEY,
    t_us INTEGER NOT NULL,
    recipe TEXT NOT NULL,
    model TEXT NOT NULL,
    parent TEXT,
    original TEXT, -- the model whose original set it learned from
    basis TEXT NOT NULL -- a digest of its labels and settings
);

CREATE TABLE gates (n INTEGER PRIMARY KEY, challenger TEXT NOT NULL, gate TEXT NOT NULL);
CREATE INDEX gates_by_model ON gates (challenger);

-- Jobs whose verdicts and unlabelled pixels were moved to an archive.
CREATE TABLE archived (job TEXT PRIMARY KEY, path TEXT NOT NULL) WITHOUT ROWID;
