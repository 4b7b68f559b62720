-- The fixed word under which `tallies` counts the change. NULL in records from before this format.
ALTER TABLE history ADD COLUMN cause TEXT;
