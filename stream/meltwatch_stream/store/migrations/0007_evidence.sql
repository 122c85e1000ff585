-- How long a frame lasts when room runs out: one of `Worth`.
ALTER TABLE frames ADD COLUMN worth INTEGER NOT NULL DEFAULT 1;
-- Only its pool is still exact.
ALTER TABLE frames ADD COLUMN cropped INTEGER NOT NULL DEFAULT 0;
-- It is labelled good, but so are enough others, and the label no longer protects it.
ALTER TABLE frames ADD COLUMN surplus INTEGER NOT NULL DEFAULT 0;
UPDATE frames SET worth = CASE reason
    WHEN 'all' THEN 1
    WHEN 'asked' THEN 4
    WHEN 'clip' THEN iif(seq % 16, 4, 64)
    WHEN 'trace' THEN iif(id % 2, 16, iif(id % 4, 64, 2048))
    WHEN 'random' THEN 32768
    ELSE 2000 END;
CREATE INDEX frames_evictable ON frames (worth, id) WHERE label_id IS NULL OR surplus;

-- Ranges whose frames have yet to be given the label in force.
CREATE TABLE relabelling (run TEXT NOT NULL, first_seq INTEGER NOT NULL, last_seq INTEGER NOT NULL);
