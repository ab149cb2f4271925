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
#include "utils/varlena.h"

#include "rollup/sqltext.h"
#include "rollup/view.h"

/* Where a new relation belongs whose name is this one with the suffix. */
ViewName
view_name(text *name, const char *suffix)
{
	RangeVar *relation = makeRangeVarFromNameList(textToQualifiedNameList(name));
	Oid namespace = RangeVarGetCreationNamespace(relation);
	char *full = psprintf("%s%s", relation->relname, suffix);

	if (strlen(full) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG), errmsg("name \"%s\" is too long", full),
				errhint("Choose a shorter name."));
	return (ViewName){namespace, full,
					  quote_qualified_identifier(get_namespace_name_or_temp(namespace), full)};
}

static char *
numbers_literal(List *columns)
{
	List *numbers = NIL;
	ListCell *cell;

	foreach(cell, columns)
		numbers = lappend(numbers, psprintf("%d", ((Column *) lfirst(cell))->number));
	return psprintf("'{%s}'", sql_join(numbers));
}

/* The call by which level.c knows the view. */
static char *
description(const Level *level)
{
	const Spans *spans = level->spans;

	if (level->child == NULL)
		return psprintf("windowing.recording_of(%s, %s, %s, %s, %s, %s, %d, %d, %s)",
						quote_literal_cstr(spans->name), numbers_literal(spans->key),
						numbers_literal(spans->partition), numbers_literal(spans->segments),
						numbers_literal(spans->parents), numbers_literal(spans->tags),
						spans->active->number, spans->during->number,
						quote_literal_cstr(level->rule_text));

	return psprintf("windowing.rollup_of(%s, %s, %s, %s, %s)", quote_literal_cstr(spans->name),
					quote_literal_cstr(level->child->name), numbers_literal(level->spans_key),
					quote_literal_cstr(level->rule_text),
					quote_literal_cstr(
						OidOutputFunctionCall(F_ARRAY_OUT, sql_text_array(level->segments_text))));
}

/* "names" are those of the view's key, partition, segment and tag columns. */
Oid
view_create(const ViewName *name, const Level *level, List *names)
{
	const Spans *spans = level->spans;
	char *during = sql_clip_to_asked(spans, "windows.during");
	List *columns = sql_numbered("key", list_length(level->spans_key));

	columns = list_concat(columns, sql_numbered("partition", list_length(spans->partition)));
	columns = list_concat(columns, sql_numbered("segment", list_length(level->segments_text)));
	if (level->child == NULL)
		columns = list_concat(columns, sql_numbered("tag", list_length(spans->tags)));
	columns = sql_pairs("windows.%s AS %s", columns, sql_quoted(names));
	columns = lappend(columns, psprintf("%s AS during", during));
	columns = lappend(columns, psprintf("lower(%s) AS window_start", during));
	columns = lappend(columns, psprintf("upper(%s) AS window_end", during));

	sql_execute(psprintf("CREATE VIEW %s AS SELECT %s FROM (%s) windows WHERE %s", name->qualified,
						 sql_join(columns),
						 level->child == NULL ? recording_query(spans) : rollup_query(level),
						 description(level)));
	sql_execute(psprintf("CREATE FUNCTION %1$s(during %2$s) RETURNS SETOF %1$s "
						 "LANGUAGE sql STABLE PARALLEL RESTRICTED "
						 "BEGIN ATOMIC SELECT * FROM windowing.windows(NULL::%1$s, $1); END",
						 name->qualified, sql_type(spans->during->type)));
	return get_relname_relid(name->name, name->namespace);
}
