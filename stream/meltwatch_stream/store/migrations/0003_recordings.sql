-- A spell that lies in a recording's own time, and was never open on this machine's clock.
ALTER TABLE jobs ADD COLUMN recorded INTEGER NOT NULL DEFAULT 0;

-- Where a job's recording has no frames.
CREATE TABLE pauses (
    job TEXT NOT NULL,
    first_us INTEGER NOT NULL,
    last_us INTEGER NOT NULL,
    PRIMARY KEY (job, first_us)
) WITHOUT ROWID;

-- What `meltwatch analyze` has taken in. A run's `source` is where its files were last seen.
CREATE TABLE recordings (
    run TEXT PRIMARY KEY,
    job TEXT NOT NULL,
    digest TEXT NOT NULL UNIQUE, -- of its files' content
    basis TEXT, -- a digest of all else that bears on its verdicts; NULL until they are all stored
    result TEXT -- its findings and timeline, as JSON
);
