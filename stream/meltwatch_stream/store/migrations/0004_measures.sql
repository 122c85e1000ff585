-- Every named measure, by layer. Format 1 had sums of the width alone.
CREATE TABLE layer_measures (
    job TEXT,
    layer INTEGER,
    name TEXT NOT NULL,
    unit TEXT NOT NULL,
    frames INTEGER NOT NULL,
    total REAL NOT NULL,
    square_total REAL NOT NULL,
    lowest REAL,
    highest REAL
);
CREATE UNIQUE INDEX layer_measures_once
    ON layer_measures (ifnull(job, 0), ifnull(layer, ''), name, unit);
CREATE INDEX layer_measures_by_job ON layer_measures (job);
INSERT INTO layer_measures (job, layer, name, unit, frames, total, square_total)
    SELECT job, layer, 'width', unit, widths, width_sum, width_square_sum FROM layers WHERE widths;

-- JSON: the mean of each measure over the stretch, for the map.
ALTER TABLE stretches ADD COLUMN means TEXT;
