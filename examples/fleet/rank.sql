-- Ranks functions across all hosts, and compares two versions. Spark and DuckDB both run it, over
-- the views samples (with a version, 'before' or 'after'), stacks and frames.
WITH
-- Every export repeats the frames and stacks that it uses, and some may lack names.
names AS (
    SELECT frame_id,
           coalesce(max(dso), '[unknown]') AS dso,
           coalesce(max(symbol), '[unknown]') AS symbol
    FROM frames GROUP BY frame_id),
-- A function counts once in a stack, however often it recurs.
members AS (
    SELECT DISTINCT stack_id, dso, symbol FROM stacks JOIN names USING (frame_id)),
costs AS (
    SELECT version, host, event, dso, symbol, period AS self, 0 AS total
    FROM samples JOIN names USING (frame_id)
    UNION ALL
    SELECT version, host, event, dso, symbol, 0, period
    FROM samples JOIN members USING (stack_id)),
sums AS (
    SELECT event, dso, symbol,
           count(DISTINCT host) AS hosts,
           sum(total) AS total,
           sum(self) AS self,
           sum(CASE WHEN version = 'before' THEN self ELSE 0 END) AS self_before,
           sum(CASE WHEN version = 'after' THEN self ELSE 0 END) AS self_after
    FROM costs GROUP BY event, dso, symbol)
SELECT *,
       round(100 * (self_after / nullif(sum(self_after) OVER (PARTITION BY event), 0)
                    - self_before / nullif(sum(self_before) OVER (PARTITION BY event), 0)),
             2) AS points_gained
FROM sums
ORDER BY event, self DESC, total DESC, dso, symbol
