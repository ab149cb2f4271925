/*
 * recording_query.c
 *		The query of a recording's view: the active spans, joined where they are one window.
 */
#include "postgres.h"

#include "rollup/sqltext.h"
#include "rollup/view.h"

static List *
numbered_columns(const char *prefix, List *columns)
{
	return sql_pairs("%s AS %s", sql_columns("spans", columns),
					 sql_numbered(prefix, list_length(columns)));
}

/* Can a span end while its window goes on, as at a move or a new weight? */
static bool
windows_have_parts(const SpanTable *spans)
{
	return spans->weight != NULL || spans->settles_at != NULL ||
		   list_difference_ptr(spans->parents, list_concat_copy(spans->key, spans->segments)) !=
			   NIL;
}

/*
 * The tags of a window's first span: the one after the last that is inactive or has other segments.
 * "compare" makes the conditions on its key.
 */
static char *
first_tags(const SpanTable *spans, const char *needed, List *(*compare)(List *, List *, List *) )
{
	List *key = list_concat_copy(spans->key, spans->partition);
	List *values = list_concat(sql_numbered("found.key", list_length(spans->key)),
							   sql_numbered("found.partition", list_length(spans->partition)));
	List *same_segments =
		sql_not_distinct(spans->segments, sql_columns("earlier", spans->segments),
						 sql_numbered("found.segment", list_length(spans->segments)));
	char *earlier =
		psprintf("SELECT earlier.%1$s FROM %2$s earlier WHERE %3$s AND earlier.%1$s < found.during "
				 "AND (earlier.%4$s AND %5$s) IS NOT TRUE ORDER BY 1 DESC LIMIT 1",
				 spans->during->quoted, spans->name,
				 sql_and(compare(key, sql_columns("earlier", key), values)), spans->active->quoted,
				 sql_and(same_segments));

	return psprintf("(SELECT %2$s FROM %3$s spans WHERE %4$s AND %5$s "
					"AND spans.%1$s > coalesce((%6$s), 'empty') ORDER BY spans.%1$s LIMIT 1)",
					spans->during->quoted, sql_join(numbered_columns("tag", spans->tags)),
					spans->name, needed, sql_and(compare(key, sql_columns("spans", key), values)),
					earlier);
}

/*
 * A window that is under way when the asked range begins may have begun in a span that was not
 * read, and its tags are there. Only plain equality lets the index find that span at once, so a key
 * with a NULL in it has a slower branch of its own.
 */
static char *
with_first_tags(const SpanTable *spans, const char *found)
{
	List *key = list_concat(sql_numbered("found.key", list_length(spans->key)),
							sql_numbered("found.partition", list_length(spans->partition)));
	List *tags = sql_numbered("tag", list_length(spans->tags));
	char *under_way = psprintf("lower(found.during) <= lower(%s)", sql_asked(spans));
	char *no_null = sql_and(sql_not_null(key));
	List *columns = list_concat(key, sql_numbered("found.segment", list_length(spans->segments)));

	columns = list_concat(
		columns,
		sql_each(psprintf("CASE WHEN %s THEN began.%%1$s ELSE found.%%1$s END AS %%1$s", under_way),
				 tags));
	return psprintf(
		"SELECT %s, found.during FROM (%s) found LEFT JOIN LATERAL (%s UNION ALL %s) began ON true",
		sql_join(columns), found,
		first_tags(spans, psprintf("%s AND %s", under_way, no_null), sql_equal),
		first_tags(spans, psprintf("%s AND NOT (%s)", under_way, no_null), sql_not_distinct));
}

char *
recording_query(const SpanTable *spans)
{
	char *during = psprintf("spans.%s", spans->during->quoted);
	char *from = psprintf("%s spans WHERE spans.%s AND %s", spans->name, spans->active->quoted,
						  sql_overlaps_asked(spans, during));
	List *timeline = sql_columns(
		"spans", list_concat(list_concat_copy(spans->key, spans->partition), spans->segments));
	List *columns = numbered_columns("key", spans->key);
	char *found;

	columns = list_concat(columns, numbered_columns("partition", spans->partition));
	columns = list_concat(columns, numbered_columns("segment", spans->segments));
	columns = list_concat(columns, numbered_columns("tag", spans->tags));
	if (!windows_have_parts(spans))
		return psprintf("SELECT %s FROM %s",
						sql_join(lappend(columns, psprintf("%s AS during", during))), from);

	columns = lappend(
		columns, psprintf("windowing.unbroken(%1$s) OVER (%2$s%3$s ORDER BY lower(%1$s)) AS during",
						  during, timeline == NIL ? "" : "PARTITION BY ", sql_join(timeline)));
	found = psprintf("SELECT * FROM (SELECT %s FROM %s) joined WHERE during IS NOT NULL",
					 sql_join(columns), from);
	return spans->tags == NIL ? found : with_first_tags(spans, found);
}
