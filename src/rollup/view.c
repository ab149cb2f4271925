/*
 * view.c
 *		Creates the two objects that a recording or a roll-up consists of: a view, and a function
 *		of the same name for a range of time.
 *
 * The function has no definition and no rights of its own. It reads the view, as its caller.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "rollup/sqltext.h"
#include "rollup/view.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/alter.h"
#include "stream/ddl/recording.h"
#include "stream/migrate/retype.h"

ViewName
view_name_in(Oid namespace, const char *name)
{
	return (ViewName){namespace, name,
					  quote_qualified_identifier(get_namespace_name_or_temp(namespace), name)};
}

/* Where a new relation of this name belongs. */
ViewName
view_name(text *name)
{
	RangeVar *relation = makeRangeVarFromNameList(textToQualifiedNameList(name));

	return view_name_in(RangeVarGetCreationNamespace(relation), relation->relname);
}

/* Says so in fewer words than the failure of a CREATE would. */
static void
check_name_is_free(const ViewName *name, Oid range_type)
{
	bool is_relation = OidIsValid(get_relname_relid(name->name, name->namespace));

	if (is_relation || SearchSysCacheExists3(PROCNAMEARGSNSP, CStringGetDatum(name->name),
											 PointerGetDatum(buildoidvector(&range_type, 1)),
											 ObjectIdGetDatum(name->namespace)))
		ereport(ERROR, errcode(is_relation ? ERRCODE_DUPLICATE_TABLE : ERRCODE_DUPLICATE_FUNCTION),
				is_relation ? errmsg("relation \"%s\" already exists", name->name)
							: errmsg("function %s(%s) already exists", quote_identifier(name->name),
									 format_type_be(range_type)),
				errhint("Drop it first, or choose another name."));
}

static char *
numbers_literal(List *columns)
{
	List *numbers = NIL;
	ListCell *lc;

	foreach(lc, columns)
		numbers = lappend(numbers, psprintf("%d", ((Column *) lfirst(lc))->number));
	return psprintf("'{%s}'", sql_join(numbers));
}

static char *
texts_literal(List *texts)
{
	return quote_literal_cstr(OidOutputFunctionCall(F_ARRAY_OUT, sql_text_array(texts)));
}

static char *
text_literal(const char *text)
{
	return quote_literal_cstr(text != NULL ? text : "");
}

/* In a form that every IntervalStyle reads alike. */
static char *
interval_literal(const Interval *interval)
{
	Interval given = interval != NULL ? *interval : (Interval){0};

	return psprintf("'%+d days %+lld microseconds'", given.day, (long long) given.time);
}

static char *
further_arguments(const Level *level)
{
	const SpanTable *spans = level->spans;

	if (spans->weight == NULL && spans->settles_at == NULL)
		return "";
	return psprintf(", %s, %s, %s, %s, %s, %s, %s, %s",
					numbers_literal(spans->weight != NULL ? list_make1(spans->weight) : NIL),
					numbers_literal(spans->settles_at != NULL
										? list_make2(spans->last_reading, spans->settles_at)
										: NIL),
					text_literal(level->inactive_when), text_literal(level->retired_when),
					text_literal(level->when_silent), interval_literal(level->silent_after),
					interval_literal(level->open_after), interval_literal(level->close_after));
}

/* The call by which level.c knows the view. */
static char *
description(const Level *level)
{
	const SpanTable *spans = level->spans;

	if (level->child == NULL)
		return psprintf("windowing.recording_of(%s, %s, %s, %s, %s, %s, %d, %d, %s%s)",
						quote_literal_cstr(spans->name), numbers_literal(spans->key),
						numbers_literal(spans->partition), numbers_literal(spans->segments),
						numbers_literal(spans->parents), numbers_literal(spans->tags),
						spans->active->number, spans->during->number,
						text_literal(level->rule_text), further_arguments(level));

	return psprintf("windowing.rollup_of(%s, %s, %s, %s, %s, %s, %s, %s, '" INT64_FORMAT "')",
					quote_literal_cstr(spans->name), quote_literal_cstr(level->child->name),
					numbers_literal(level->key_inputs), quote_literal_cstr(level->rule_text),
					texts_literal(level->segments_text), texts_literal(level->key_text),
					interval_literal(level->open_after), interval_literal(level->close_after),
					level->unit);
}

/*
 * "names" are those of the view's key, partition, segment and tag columns. The window's columns come after
 * the first "leading" of them.
 */
static char *
view_query(const Level *level, List *names, int leading)
{
	const SpanTable *spans = level->spans;
	char *during = sql_clip_to_asked(spans, "windows.during");
	List *columns = sql_numbered("key", list_length(level->spans_key));

	columns = list_concat(columns, sql_numbered("partition", list_length(spans->partition)));
	columns = list_concat(columns, sql_numbered("segment", list_length(level->segments_text)));
	if (level->child == NULL)
		columns = list_concat(columns, sql_numbered("tag", list_length(spans->tags)));
	columns = sql_pairs("windows.%s AS %s", columns, sql_quoted(names));
	columns = list_insert_nth(
		columns, leading,
		psprintf("%1$s AS during, lower(%1$s) AS window_start, upper(%1$s) AS window_end", during));

	return psprintf("SELECT %s FROM (%s) windows WHERE %s", sql_join(columns),
					level->child == NULL ? recording_query(spans) : rollup_query(level),
					description(level));
}

static List *
shown_names(const Level *level)
{
	return columns_names(
		list_concat(list_concat(level_timeline_key(level), level->segments), level->tags));
}

/* Gives a level's view the query for what "level" says now. Its columns and all else stay. */
void
view_replace(const Level *level)
{
	retype_view(level->view, view_query(level, shown_names(level), level->during->number - 1));
	temporary_refuse_in_view(level->view, "a roll-up");
	stream_touch(level->spans->table, false);
}

static char *
function_definition(const char *name, const SpanTable *spans)
{
	return psprintf(
		"FUNCTION %1$s(during %2$s DEFAULT NULL) RETURNS SETOF %1$s LANGUAGE sql STABLE "
		"BEGIN ATOMIC SELECT * FROM windowing.windows(NULL::%1$s, $1); END",
		name, sql_type(spans->during->type));
}

/* The same for a recording whose spans have more tags. Those are the view's new last columns. */
void
view_extend(const Level *level, List *tags)
{
	List *names = list_concat(shown_names(level), columns_names(tags));
	Oid function = recording_find_function(level->view);

	if (tags == NIL)
	{
		view_replace(level);
		return;
	}
	sql_execute(psprintf("CREATE OR REPLACE VIEW %s (%s) %s AS %s", level->name,
						 sql_join(sql_columns(NULL, columns_of_relation(level->view))),
						 reshape_view_options(level->view),
						 view_query(level, names, level->during->number - 1)));
	if (OidIsValid(function))
		sql_execute(
			psprintf("CREATE OR REPLACE %s", function_definition(level->name, level->spans)));
}

Oid
view_create(const ViewName *name, const Level *level, List *names)
{
	Oid view;

	check_name_is_free(name, level->spans->during->type);
	sql_execute(psprintf("CREATE VIEW %s AS %s", name->qualified,
						 view_query(level, names, list_length(names))));
	view = get_relname_relid(name->name, name->namespace);
	temporary_refuse_in_view(view, "a roll-up");
	sql_execute(psprintf("CREATE %s", function_definition(name->qualified, level->spans)));

	/* The view may read the recording's clock, which only passes store. */
	stream_touch(level->spans->table, false);
	return view;
}
