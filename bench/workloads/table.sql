-- Builds, indexes, groups and joins a table in memory.
CREATE TABLE item (id INTEGER PRIMARY KEY, bucket INTEGER, name TEXT);
WITH RECURSIVE counter (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 120000)
INSERT INTO item SELECT n, n * 7919 % 1000, printf('item-%x-%d', n * 2654435761, n) FROM counter;
CREATE INDEX item_name ON item (name);
SELECT count(*), sum(length(names))
FROM (SELECT group_concat(upper(name)) AS names FROM item GROUP BY bucket);
SELECT count(*) FROM item AS a JOIN item AS b ON a.name = lower(b.name);
