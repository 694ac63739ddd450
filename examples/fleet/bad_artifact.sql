-- Which runs used a bad artifact: at distance 1 they read it, at 2 they read what those wrote, and so
-- on up to 20. For DuckDB, or Spark 4.1 or later. A session with no runs counts as one.
-- It needs the view `artifacts`, and a view `bad` whose column `artifact` has names or content ids.
WITH RECURSIVE uses AS (
  SELECT DISTINCT session_id, coalesce(run_id, '') AS run_id, is_write, name, content_id, path_id,
    coalesce(content_id, name, path_id) AS artifact
  FROM artifacts
),
feeds AS (
  SELECT DISTINCT w.session_id AS from_session, w.run_id AS from_run, r.session_id, r.run_id
  FROM uses w JOIN uses r ON r.artifact = w.artifact
  WHERE w.is_write AND NOT r.is_write AND (r.session_id <> w.session_id OR r.run_id <> w.run_id)
),
reached (session_id, run_id, distance) AS (
  SELECT DISTINCT u.session_id, u.run_id, 1
  FROM uses u JOIN bad b ON b.artifact IN (u.name, u.content_id, u.path_id)
  WHERE NOT u.is_write
  UNION ALL
  SELECT DISTINCT f.session_id, f.run_id, r.distance + 1
  FROM reached r JOIN feeds f ON f.from_session = r.session_id AND f.from_run = r.run_id
  WHERE r.distance < 20
)
SELECT session_id, nullif(run_id, '') AS run_id, min(distance) AS distance
FROM reached GROUP BY session_id, run_id ORDER BY 3, 1, 2
