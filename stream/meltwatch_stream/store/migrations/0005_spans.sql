-- What a run saw of one job, for as long as each frame came within a second of the one before.
CREATE TABLE spans (
    job TEXT,
    run TEXT NOT NULL,
    first_seq INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    first_us INTEGER NOT NULL,
    last_us INTEGER NOT NULL,
    lost INTEGER NOT NULL -- in the break before it
);
CREATE UNIQUE INDEX spans_by_seq ON spans (run, first_seq);
CREATE INDEX spans_by_job ON spans (job);

-- A stretch of an earlier format may have a break inside. All of that stretch then counts as one.
WITH ends AS (
    SELECT 2 * rowid AS n, run, job, first_seq AS seq, first_us AS t_us, lost FROM stretches
    UNION ALL SELECT 2 * rowid + 1, run, job, last_seq, last_us, lost FROM stretches
), steps AS (
    SELECT *, lag(seq) OVER w AS before_seq, lag(t_us) OVER w AS before_us,
        lag(job) OVER w AS before_job
    FROM ends WINDOW w AS (PARTITION BY run ORDER BY seq, n)
), breaks AS (
    SELECT *, iif(n % 2, t_us - before_us > 3e6 AND lost OR before_us - t_us > 1e6,
                  abs(t_us - before_us) > 1e6) AS broke
    FROM steps
)
INSERT INTO spans (job, run, first_seq, last_seq, first_us, last_us, lost)
SELECT job, run, seq, ifnull(lead(before_seq) OVER w, end_seq), t_us,
    ifnull(lead(before_us) OVER w, end_us), iif(broke, min(lost, seq - before_seq - 1), 0)
FROM breaks
JOIN (SELECT run, max(last_seq) AS end_seq, last_us AS end_us FROM stretches GROUP BY run) USING (run)
WHERE before_seq IS NULL OR broke OR job IS NOT before_job
WINDOW w AS (PARTITION BY run ORDER BY seq) ORDER BY n;

-- To find the alarms that went on into a later job.
CREATE INDEX alarms_by_seq ON alarms (
    json_extract(message, '$.run'), json_extract(message, '$.last_seq'),
    json_extract(message, '$.first_seq')
);
CREATE INDEX alarms_of_sight ON alarms (raised_us)
    WHERE json_extract(message, '$.kind') IN ('camera', 'blind');
