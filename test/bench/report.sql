-- The figures of "make bench", and the Markdown tables made from them.

CREATE SCHEMA report;

CREATE TABLE report.figures (
    id serial, name text, variant text, title text, against text, target text, unit text,
    row_count bigint, form text, chart text, ours float8[], theirs float8[], differences bigint);

CREATE FUNCTION report.median(figures float8[]) RETURNS numeric
RETURN (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY f) FROM unnest(figures) AS f);

CREATE FUNCTION report.three_digits(figure numeric) RETURNS text
RETURN round(figure, greatest(2 - floor(log(nullif(abs(figure), 0)))::int, 0));

-- "outcome" is what the target is about.
CREATE VIEW report.outcomes AS
SELECT *, CASE
              WHEN differences IS NULL THEN '**failed**'
              WHEN differences > 0 THEN format('**%s rows differ**', differences)
              WHEN outcome < 0 THEN '**lost in the noise**'
              WHEN target = '' THEN ''
              WHEN target LIKE '<= %' AND outcome <= bound THEN 'met'
              WHEN target LIKE '>= %' AND outcome >= bound THEN 'met'
              ELSE '**missed**'
          END AS verdict
FROM (SELECT *, nullif(substr(target, 4), '')::numeric AS bound,
             replace(replace(target, '<=', 'at most'), '>=', 'at least') AS goal,
             CASE form
                 WHEN 'ratio' THEN report.median(ARRAY(SELECT a / nullif(b, 0)
                                                       FROM unnest(ours, theirs) AS runs (a, b)))
                 WHEN 'cost' THEN (report.median(ours) - report.median(theirs)) * 1e6 / row_count
                 WHEN 'alone' THEN report.median(ours)
             END AS outcome
      FROM report.figures) AS figures;

CREATE FUNCTION report.cell(figures float8[], unit text) RETURNS text
RETURN report.three_digits(report.median(figures)) || ' ' || unit;

-- Ratios, and then the figures that stand alone.
CREATE FUNCTION report.markdown() RETURNS SETOF text
BEGIN ATOMIC
    SELECT line
    FROM (VALUES (true, -1, '| Name | Measure | Variant | Against | Ours | Theirs | Runs | Ratio | Target | |'),
                 (true, 0, '| --- | --- | --- | --- | ---: | ---: | ---: | ---: | --- | --- |'),
                 (false, -2, ''),
                 (false, -1, '| Name | Measure | Less | Runs | Figure | Target | |'),
                 (false, 0, '| --- | --- | --- | ---: | ---: | --- | --- |')
          UNION ALL
          SELECT true, id, format('| %s | %s | %s | %s | %s | %s | %s | %s | %s | %s |',
                                  name, title, variant, against,
                                  report.cell(ours, unit), report.cell(theirs, unit),
                                  cardinality(ours), report.three_digits(outcome), goal, verdict)
          FROM report.outcomes WHERE form = 'ratio'
          UNION ALL
          SELECT false, id, format('| %s | %s | %s | %s | %s %s | %s | %s |',
                                   name, title, against, cardinality(ours),
                                   report.three_digits(outcome),
                                   CASE form WHEN 'cost' THEN 'ns' ELSE unit END, goal, verdict)
          FROM report.outcomes WHERE form <> 'ratio'
         ) AS lines (is_ratio, id, line)
    WHERE is_ratio IN (SELECT form = 'ratio' FROM report.figures)
    ORDER BY is_ratio DESC, id;
END;
