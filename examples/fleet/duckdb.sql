-- The views that rank.sql needs, over the exports in before/ and after/ of the current folder.
CREATE VIEW samples AS
    SELECT 'before' AS version, * FROM 'before/*/samples.parquet'
    UNION ALL
    SELECT 'after', * FROM 'after/*/samples.parquet';
CREATE VIEW stacks AS FROM '*/*/stacks.parquet';
CREATE VIEW frames AS FROM '*/*/frames.parquet';
