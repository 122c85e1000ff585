-- What a job made, and who made it.
CREATE TABLE parts (job TEXT PRIMARY KEY, part_number TEXT, serial TEXT, material TEXT, operator TEXT);

-- The latest one of a job stands.
CREATE TABLE sign_offs (
    job TEXT NOT NULL,
    t_us INTEGER NOT NULL,
    who TEXT NOT NULL,
    decision TEXT NOT NULL,
    note TEXT NOT NULL,
    result TEXT NOT NULL, -- what the acceptance rules gave then
    basis TEXT NOT NULL -- a digest of what it rested on
);
CREATE INDEX sign_offs_by_job ON sign_offs (job);

-- An inspection's findings where no frame was taken, which therefore label nothing.
CREATE TABLE unseen_findings (
    job TEXT NOT NULL,
    set_us INTEGER NOT NULL, -- its label set's time, which unlike its number holds in any folder
    line INTEGER NOT NULL,
    label TEXT NOT NULL,
    layer INTEGER,
    track INTEGER,
    x_mm REAL,
    y_mm REAL,
    z_mm REAL,
    PRIMARY KEY (job, set_us, line)
);

-- When the cell kept saying that the laser was off. A triggered camera takes no frame then.
CREATE TABLE laser_off (
    job TEXT NOT NULL,
    first_us INTEGER NOT NULL,
    last_us INTEGER NOT NULL,
    PRIMARY KEY (job, first_us)
) WITHOUT ROWID;
