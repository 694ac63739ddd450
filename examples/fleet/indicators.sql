-- The totals and indicators of `agentlog metrics --all`, for DuckDB or Spark.
-- It needs the views `events` and `sessions`.
WITH ordered AS (
  SELECT e.*, s.root, dense_rank() OVER (ORDER BY s.lineage) * 10000000000 + e.seq AS place
  FROM events e JOIN sessions s ON s.session_id = e.session_id
),
-- Two transcripts can each hold one call.
firsts AS (
  SELECT *, row_number() OVER (PARTITION BY coalesce(repeat_key, hash) ORDER BY place) AS copy
  FROM ordered WHERE is_step
),
-- A step and its amendments; the last to give a figure stands.
words AS (
  SELECT *, coalesce(subject, hash) AS step,
    CASE WHEN coalesce(input_tokens, output_tokens, cache_read_tokens, cache_write_tokens) IS NOT NULL
      THEN place END AS metered
  FROM ordered WHERE is_step OR event = 'step_amended'
),
latest AS (
  SELECT step, max(metered) AS metered,
    max_by(outcome, CASE WHEN outcome IS NOT NULL THEN place END) AS outcome,
    max_by(call_count, CASE WHEN call_count IS NOT NULL THEN place END) AS call_count
  FROM words GROUP BY step
),
steps AS (
  SELECT f.event, f.agent_id, f.inferred, l.outcome, l.call_count, l.metered, u.estimated,
    u.input_tokens, u.output_tokens, u.cache_read_tokens, u.cache_write_tokens,
    -- Only an agent's last result says how it did.
    f.event = 'result_received' AND 1 = row_number() OVER (
      PARTITION BY f.root, f.event, coalesce(f.agent_id, f.hash) ORDER BY f.place DESC
    ) AS is_result
  FROM firsts f JOIN latest l ON l.step = f.hash LEFT JOIN ordered u ON u.place = l.metered
  WHERE f.copy = 1
),
spans AS (
  SELECT max(time_ms) - min(time_ms) AS millis FROM ordered
  WHERE (is_step OR event IN ('session_started', 'session_ended')) AND NOT untimed
  GROUP BY root
),
totals AS (
  SELECT
    (SELECT count(*) FROM sessions) AS sessions,
    (SELECT sum(millis) FROM spans) AS duration_ms,
    count_if(event = 'agent_spawned') AS agents_spawned,
    count_if(is_result AND coalesce(outcome = 'succeeded', false)) AS agents_succeeded,
    count_if(is_result AND coalesce(outcome = 'failed', false)) AS agents_failed,
    count_if(is_result AND outcome IS NOT NULL) AS agents_finished,
    count_if(event = 'tool_called') AS tool_calls,
    count_if(event = 'tool_called' AND agent_id IS NULL) AS lead_tool_calls,
    count_if(event = 'tool_called' AND coalesce(outcome = 'failed', false)) AS tools_failed,
    sum(CASE WHEN event = 'llm_called' AND (NOT inferred OR metered IS NOT NULL)
      THEN coalesce(call_count, 1) END) AS llm_calls,
    sum(CASE WHEN NOT estimated THEN input_tokens END) AS input_tokens,
    sum(CASE WHEN NOT estimated THEN output_tokens END) AS output_tokens,
    sum(cache_read_tokens) AS cache_read_tokens,
    sum(cache_write_tokens) AS cache_write_tokens,
    sum(CASE WHEN metered IS NOT NULL THEN
      coalesce(input_tokens, 0) + coalesce(output_tokens, 0) + coalesce(cache_write_tokens, 0)
    END) AS fresh_tokens,
    count_if(event = 'iteration_started') AS iterations_started,
    count_if(event = 'error_occurred') AS errors
  FROM steps
)
SELECT *,
  100 * agents_succeeded / nullif(agents_finished, 0) AS agent_success_rate,
  -- Where no call names its agent, the calls are those of the agents that were spawned.
  nullif(tool_calls, 0) / greatest(sessions, agents_spawned + CASE
    WHEN lead_tool_calls > 0 AND (lead_tool_calls < tool_calls OR agents_spawned = 0)
    THEN sessions ELSE 0 END) AS tools_per_agent,
  nullif(iterations_started, 0) / sessions AS iterations,
  fresh_tokens / sessions AS tokens,
  duration_ms / sessions / 60000 AS minutes
FROM totals
