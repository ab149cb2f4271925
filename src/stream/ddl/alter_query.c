/*
 * alter_query.c
 *		Gives a stream a new query.
 *
 * With the source and its partitions locked, a pass under the old query empties the inbox, so no
 * captured row has the old columns. Then the relations follow, and a pass under the new query
 * computes the unsealed windows again from the source. It is all one transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "utils/snapmgr.h"

#include "stream/catalog/stream.h"
#include "stream/ddl/alter.h"
#include "stream/ddl/create.h"
#include "stream/ddl/locks.h"
#include "stream/ddl/relations.h"
#include "stream/pass/repair.h"
#include "stream/step/cascade.h"

/* The columns of watermark_by as create_choose_columns wants them, for the new query. */
static List *
find_watermark_by(const Stream *stream, const Definition *old, const Definition *new)
{
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, stream->watermark_columns)
	{
		int column = lfirst_int(lc);

		if (column > 0)
			column =
				reshape_find_column(new->columns, reshape_column_name(old->columns, column - 1)) +
				1;
		else
			column = -list_nth_node(Var, old->captured_vars, -column - 1)->varattno;
		columns = lappend_int(columns, column);
	}
	return columns;
}

/* SQL's DROP VIEW would fire our event trigger, which would take the stream for broken. */
static void
replace_views(Stream *stream, Query *query, const Definition *old, const Definition *new,
			  bool has_upstream)
{
	List *watermark_by = find_watermark_by(stream, old, new);

	for (Part part = PART_QUERY_VIEW; part <= PART_COLUMN_VIEW; part++)
	{
		ObjectAddress view;

		ObjectAddressSet(view, RelationRelationId, stream->parts[part]);
		performDeletion(&view, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	}
	CommandCounterIncrement();

	stream->watermark_columns = NIL;
	relations_create_query_view(stream, query);
	create_choose_columns(stream, new, watermark_by, has_upstream);
	catalog_write_definition(stream);
}

/*
 * To capture other columns takes new triggers, and to drop the old ones takes the strongest lock.
 * It must be asked for at once: to raise a weaker one could fail a reader that then writes.
 */
static LOCKMODE
source_lock_mode(const Stream *stream, const Definition *old, const Definition *new)
{
	Bitmapset *captured = NULL;
	Bitmapset *wanted = create_captured_columns(new, true);
	ListCell *lc;

	foreach(lc, old->captured_vars)
		captured = bms_add_member(captured, lfirst_node(Var, lc)->varattno);
	foreach(lc, find_watermark_by(stream, old, new))
	{
		if (lfirst_int(lc) < 0)
			wanted = bms_add_member(wanted, -lfirst_int(lc));
	}
	return bms_equal(captured, wanted) ? ShareRowExclusiveLock : AccessExclusiveLock;
}

/* The caller has locked and stored the stream, and runs under lock_wait_retry. */
void
alter_query(Stream *stream, Query *query)
{
	Identity caller = stream_enter(stream);
	Definition *old = definition_load(stream);
	Definition *new = definition_read(query);
	QueryChange change = alter_query_compare(old, new);
	Stream *upstream;

	check_stream_query(new);
	alter_query_check(stream, old, new);
	locks_take_cascades(stream);
	locks_take_results(stream);
	upstream = create_lock_source(stream->parts[PART_SOURCE], source_lock_mode(stream, old, new));

	/* A first pass now would seal the source's history without the new columns. */
	if (stream->progress.backfilled)
	{
		(void) pass_run(stream, (PassRequest){TIME_MIN});
		stream = catalog_read(stream->parts[PART_RESULT], NULL);

		/* That pass may have found late rows. */
		alter_query_check(stream, old, new);

		/* With other rows, an open session may start earlier than its cascades have been told. */
		if (old->shape->kind->bounds_move && !change.same_rows)
			(void) repair_lock_cascades(stream, stream->progress.open_start);
	}

	replace_views(stream, query, old, new, upstream != NULL);
	new = definition_load(stream);
	if (upstream != NULL)
		cascade_check(upstream, new);
	else if (!equal(old->captured_vars, new->captured_vars))
	{
		relations_drop_triggers(stream);
		relations_create_triggers(stream, new);
	}
	relations_tie_to_result(stream);
	reshape_tables(stream, old, new);
	reshape_live(stream, new);
	catalog_write_definition(stream);
	sql_return_to(caller);

	create_check_plans(stream);
	alter_query_recompute(stream, new, &change);
}
