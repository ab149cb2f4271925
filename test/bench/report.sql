-- The figures of "make bench", and the Markdown table made from them.

CREATE SCHEMA report;

CREATE TABLE report.figures (
    id serial, name text, variant text, title text, against text, target text, unit text,
    row_count bigint, ours float8[], theirs float8[], differences bigint);

CREATE FUNCTION report.median(figures float8[]) RETURNS numeric
RETURN (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY f) FROM unnest(figures) AS f);

CREATE FUNCTION report.three_digits(figure numeric) RETURNS text
RETURN round(figure, greatest(2 - floor(log(nullif(figure, 0)))::int, 0));

CREATE FUNCTION report.cell(figures float8[], unit text, row_count bigint) RETURNS text
RETURN report.three_digits(report.median(figures)) || ' ' || unit ||
       CASE unit
           WHEN 'ms' THEN format(' (%s ns a row)', round(report.median(figures) * 1e6 / row_count))
           ELSE ''
       END;

CREATE FUNCTION report.verdict(ratio numeric, target text, differences bigint) RETURNS text
RETURN CASE
           WHEN differences IS NULL THEN '**failed**'
           WHEN differences > 0 THEN format('**%s rows differ**', differences)
           WHEN target = '' THEN ''
           WHEN target LIKE '<= %' AND ratio <= substr(target, 4)::numeric THEN 'met'
           WHEN target LIKE '>= %' AND ratio >= substr(target, 4)::numeric THEN 'met'
           ELSE '**missed**'
       END;

CREATE FUNCTION report.markdown() RETURNS SETOF text
BEGIN ATOMIC
    SELECT line
    FROM (VALUES (-1, '| Name | Measure | Variant | Against | Ours | Theirs | Runs | Ratio | Target | |'),
                 (0, '| --- | --- | --- | --- | ---: | ---: | ---: | ---: | --- | --- |')
          UNION ALL
          SELECT id, format('| %s | %s | %s | %s | %s | %s | %s | %s | %s | %s |',
                            name, title, variant, against,
                            report.cell(ours, unit, row_count), report.cell(theirs, unit, row_count),
                            cardinality(ours), report.three_digits(ratio),
                            replace(replace(target, '<=', 'at most'), '>=', 'at least'),
                            report.verdict(ratio, target, differences))
          FROM report.figures,
               LATERAL (SELECT report.median(ours) / nullif(report.median(theirs), 0)) AS r (ratio)
         ) AS lines (id, line)
    ORDER BY id;
END;
