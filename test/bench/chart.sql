-- The chart of "make bench", as SVG: a bar for each measure, as long as its ratio.

CREATE VIEW report.bars AS
SELECT 20 + 26 * row_number() OVER (ORDER BY id) AS y, replace(chart, '`', '') AS label, outcome
FROM report.outcomes
WHERE chart IS NOT NULL AND variant = 'int' AND differences = 0;

CREATE FUNCTION report.x(ratio numeric) RETURNS int
RETURN 390 + 230 * least(ratio, 1.75);

CREATE FUNCTION report.bar(bar report.bars) RETURNS text
RETURN format(E'<text x="380" y="%s" text-anchor="end">%s</text>\n'
              '<rect x="%s" y="%s" width="%s" height="16" fill="#336791"/>\n'
              '<text x="%s" y="%s">%s</text>',
              bar.y + 13, bar.label,
              report.x(0), bar.y, report.x(bar.outcome) - report.x(0),
              report.x(bar.outcome) + 8, bar.y + 13,
              report.three_digits(bar.outcome));

CREATE FUNCTION report.chart() RETURNS text
RETURN (SELECT format(E'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 %1$s" '
                      'font-family="sans-serif" font-size="13" fill="#222">\n'
                      '<rect width="840" height="%1$s" fill="#fff"/>\n'
                      '<text x="420" y="22" text-anchor="middle" font-weight="bold">'
                      'Time with windowing / time without. Shorter is better.'
                      '</text>\n'
                      '<path d="M%2$s 38V%3$s" stroke="#999" stroke-dasharray="4"/>\n'
                      '<text x="%2$s" y="%4$s" text-anchor="middle" fill="#666">the same time</text>\n'
                      '%5$s\n</svg>',
                      max(y) + 52, report.x(1), max(y) + 26, max(y) + 40,
                      string_agg(report.bar(bars), E'\n' ORDER BY y))
        FROM report.bars);
