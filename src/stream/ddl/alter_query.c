/*
 * alter_query.c
 *		Gives a stream a new query.
 *
 * With the source and its partitions locked, a pass under the old query empties the inbox, so no
 * captured row has the old columns. Then the relations follow. If the query only drops columns, the
 * stored state is converted. Otherwise a pass computes the unsealed windows again from the source.
 *
 * If the query names another source, the old query is first moved to that. Sources after the first may come
 * and go. It is all one transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "utils/lsyscache.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/alter.h"
#include "stream/ddl/create.h"
#include "stream/ddl/ddl.h"
#include "stream/ddl/locks.h"
#include "stream/ddl/relations.h"
#include "stream/ddl/triggers.h"
#include "stream/migrate/lines.h"
#include "stream/migrate/new_source.h"
#include "stream/migrate/stored.h"
#include "stream/pass/repair.h"
#include "stream/step/cascade.h"

/* The number of a captured column in the new query's source. */
static AttrNumber
find_attribute(const Definition *old, int column, const Definition *new)
{
	char *name = get_attname(old->source.relid,
							 list_nth_node(Var, old->captured_vars, column)->varattno, false);
	AttrNumber number = get_attnum(new->source.relid, name);

	if (number <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of watermark_by does not exist in \"%s\"", name,
					   get_rel_name(new->source.relid)),
				errhint("Add it to that table."));
	return number;
}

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
				sql_find_column(new->columns, reshape_column_name(old->columns, column - 1)) + 1;
		else
			column = -find_attribute(old, -column - 1, new);
		columns = lappend_int(columns, column);
	}
	return columns;
}

/* SQL's DROP VIEW would fire our event trigger, which would take the stream for broken. */
static void
drop_view(Oid view)
{
	ObjectAddress address;

	ObjectAddressSet(address, RelationRelationId, view);
	performDeletion(&address, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

/* The old query's source in the same place, if it is the same. Only then do its relations stay. */
static const Definition *
find_kept(const Definition *old, const Definition *source)
{
	const Definition *before =
		source->number < list_length(old->sources) ? sources_nth(old, source->number) : NULL;

	return before != NULL && before->source.relid == source->source.relid &&
				   (before->joined_to == NULL) == (source->joined_to == NULL)
			   ? before
			   : NULL;
}

/* Its rows may be anywhere among those read. What is known of its table's purges still holds. */
static Progress
first_progress(Stream *before, const Definition *old, const Definition *source)
{
	const Definition *same = alter_query_find_source(old, source);
	Progress progress =
		same != NULL ? *stream_source_progress(before, same->number) : catalog_new_progress();

	progress.oldest_time = Min(progress.oldest_time, before->progress.oldest_time);
	if (same == NULL && source->joined_to == NULL)
		frozen_add(&progress, (Span){TIME_MIN, option_since(&before->options)});
	progress.frozen_owner = NULL;
	return progress;
}

/* Gives the stream the new query's sources after the first, as far as their columns and their inboxes. */
static void
replace_sources(Stream *stream, const Definition *old, const Definition *new)
{
	Stream *before = stream_copy(stream);
	ListCell *lc;

	catalog_remove_source_progress(stream);
	for (int i = 1; i < before->nsources; i++)
	{
		if (i < list_length(new->sources) && find_kept(old, sources_nth(new, i)) != NULL)
			continue;
		logs_keep_late_entries(stream_side(before, i));
		drop_source(stream_side(before, i));
	}

	stream_count_sources(stream, list_length(new->sources));
	for_each_from(lc, new->sources, 1)
	{
		const Definition *source = lfirst(lc);

		if (find_kept(old, source) == NULL)
		{
			*stream_source_progress(stream, source->number) = first_progress(before, old, source);
			create_add_source(stream, source);
			continue;
		}
		stream_turn(stream, source->number);
		drop_view(stream->parts[PART_COLUMN_VIEW]);
		create_choose_columns(stream, source, NIL, false);
		stream_turn(stream, 0);
	}
}

/* "new" has been loaded. */
static void
follow_with_source(Stream *stream, const Definition *old, const Definition *new)
{
	Stream *side = stream_side(stream, new->number);

	if (old == NULL)
	{
		create_complete_source(stream, new);
		return;
	}
	if (!equal(old->captured_vars, new->captured_vars) || !triggers_have_same_arguments(old, new))
	{
		triggers_drop(side);
		triggers_create(side, new);
	}
	if (new->number > 0)
		reshape_listed_rows(side, old, new);
}

static void
replace_views(Stream *stream, Query *query, const Definition *old, const Definition *new,
			  bool has_upstream)
{
	List *watermark_by = find_watermark_by(stream, old, new);

	drop_view(stream->parts[PART_QUERY_VIEW]);
	drop_view(stream->parts[PART_COLUMN_VIEW]);
	stream->watermark_columns = NIL;
	relations_create_query_view(stream, query);
	create_choose_columns(stream, new, watermark_by, has_upstream);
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
	foreach(lc, new->number == 0 ? find_watermark_by(stream, old, new) : NIL)
	{
		if (lfirst_int(lc) < 0)
			wanted = bms_add_member(wanted, -lfirst_int(lc));
	}
	return bms_equal(captured, wanted) && triggers_have_same_arguments(old, new)
			   ? ShareRowExclusiveLock
			   : AccessExclusiveLock;
}

/* Locks the tables of both queries against writers. Returns the first one's stream, if it is a result. */
static Stream *
lock_sources(const Stream *stream, const Definition *old, const Definition *new)
{
	List *strongly = NIL;
	Stream *upstream = NULL;
	ListCell *lc;

	foreach(lc, old->sources)
	{
		const Definition *before = lfirst(lc);
		const Definition *after =
			before->number < list_length(new->sources) ? sources_nth(new, before->number) : NULL;

		if (after == NULL || find_kept(old, after) == NULL ||
			source_lock_mode(stream, before, after) == AccessExclusiveLock)
			strongly = lappend_oid(strongly, before->source.relid);
	}
	foreach(lc, list_concat_copy(old->sources, new->sources))
	{
		Oid table = ((Definition *) lfirst(lc))->source.relid;
		Stream *found = create_lock_source(
			table, list_member_oid(strongly, table) ? AccessExclusiveLock : ShareRowExclusiveLock);

		upstream = upstream != NULL ? upstream : found;
	}
	return upstream;
}

/* Returns the stream as it is afterwards. */
static Stream *
run_pass(Stream *stream)
{
	(void) pass_run(stream, (PassRequest){TIME_MIN});
	return catalog_read(stream->parts[PART_RESULT], NULL);
}

/* Makes the stream's own query read the source of "target", whose columns may be wider. */
static Stream *
move_source(Stream *stream, const Definition *target)
{
	Identity caller = stream_enter(stream);
	Oid old_source = stream->parts[PART_SOURCE];
	Execution *old;
	Definition *new;
	Query *query;

	locks_take_cascades(stream);
	widen_lock_relations(stream);
	if (create_lock_source(old_source, AccessExclusiveLock) != NULL ||
		create_lock_source(target->source.relid, AccessExclusiveLock) != NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("stream %s cannot move to or from the result of a stream", stream_name(stream)),
			stream_hint_at_adoption(stream));
	stream = run_pass(stream);
	old = execution_create(catalog_read(stream->parts[PART_RESULT], NULL), false);
	query = protect_widened_query(stream, old->definition,
								  new_source_query(stream, target->source.entry));

	/* The text always has an alias, which alone would make the user's query seem another. */
	if (target->source.entry->alias == NULL)
		new_source_entry(query, target->source.relid)->alias = NULL;

	triggers_drop(stream);
	stream->parts[PART_SOURCE] = target->source.relid;
	stream->progress.nchunks = 0;
	replace_views(stream, query, old->definition, definition_read_as(stream, query), false);
	catalog_write_definition(stream);
	catalog_write_progress(stream);
	new = definition_load(stream);
	alter_query_check_move(stream, old->definition, new);
	triggers_create(stream, new);
	relations_tie_to_result(stream);
	reshape_tables(stream, old->definition, new);
	widen_state(stream, old);
	widen_results(stream);
	new_source_catch_up(stream, new, old_source);
	sql_return_to(caller);
	return catalog_read(stream->parts[PART_RESULT], NULL);
}

/* Makes the stream's relations follow a new query, but drops no column. Returns its loaded definition. */
static Definition *
install_query(Stream *stream, Query *query, const Definition *old, Definition *new,
			  Stream *upstream)
{
	ListCell *lc;

	replace_views(stream, query, old, new, upstream != NULL);
	replace_sources(stream, old, new);
	new = definition_load(stream);
	if (upstream != NULL)
		cascade_check(upstream, new);
	foreach(lc, upstream == NULL ? new->sources : NIL)
		follow_with_source(stream, find_kept(old, lfirst(lc)), lfirst(lc));
	catalog_write_definition(stream);
	catalog_write_progress(stream);
	relations_tie_to_result(stream);
	reshape_tables(stream, old, new);
	reshape_live(stream, new);
	catalog_write_definition(stream);
	return new;
}

static void
replace_query(Stream *stream, Query *query, Definition *new)
{
	Identity caller = stream_enter(stream);
	Definition *old = definition_load(stream);
	QueryChange change = alter_query_compare(old, new);
	bool only_drops = alter_query_only_drops(stream, query);
	Execution *before = NULL;
	Stream *upstream;

	/* A column may take a join on time with it. If no window is computed again, a lookup stays one. */
	only_drops &= list_length(new->sources) >= stream->nsources;
	if (only_drops)
		new = definition_read_as(stream, query);
	change.keeps_sums = alter_query_only_adds_counts(stream, old, new, query);
	if (!only_drops)
		alter_query_check_recompute(stream, old, new);
	alter_query_check_columns(stream, old, new);
	locks_take_cascades(stream);
	locks_take_results(stream);
	upstream = lock_sources(stream, old, new);

	if (only_drops)
	{
		stream = run_pass(stream);
		before = execution_create(stream, false);
	}
	else if (stream->progress.backfilled) /* a first pass would seal rows without the new columns */
	{
		(void) pass_run(stream, (PassRequest){.up_to = TIME_MIN, .leaves_backfill = true});
		stream = catalog_read(stream->parts[PART_RESULT], NULL);

		/* That pass may have found late rows. */
		alter_query_check_recompute(stream, old, new);
		if (waiting_has_purged(stream))
			alter_query_refuse_purged(stream);
		before = execution_create(stream, false);

		/* With other rows, an open session may start earlier than its cascades have been told. */
		if (old->shape->kind->bounds_move && !change.same_rows)
			(void) repair_lock_cascades(stream, stream->progress.open_start);
	}

	new = install_query(stream, query, old, new, upstream);
	reshape_drop_columns(stream, old, new);
	if (only_drops)
		stored_convert(before, execution_create(stream, false));
	else if (before != NULL)
		lines_keep_carried(before, execution_create(stream, false));
	sql_return_to(caller);

	create_check_plans(stream);
	if (!only_drops)
		alter_query_recompute(stream, &change);
}

/* The caller has locked and stored the stream, and runs under lock_wait_retry. */
void
alter_query(Stream *stream, Query *query)
{
	Identity caller = stream_enter(stream);
	Definition *new = definition_read(query);

	if (OidIsValid(stream->parts[PART_RECORDING]))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the query of a recording cannot be changed"),
				errhint("Use windowing.alter_recording()."));
	check_new_stream_query(new);
	sql_return_to(caller);

	alter_query_check_sources(stream, new);
	if (new->source.relid != stream->parts[PART_SOURCE])
		stream = move_source(stream, new);
	if (!create_is_same_query(stream, query))
		replace_query(stream, query, new);
}

/*
 * For a query that gives a recording's spans as they are, with more columns perhaps. Returns whether it has
 * those. No pass may run until alter_query_resume.
 */
bool
alter_query_of_recording(Stream **stream, Query *query)
{
	Identity caller = stream_enter(*stream);
	Definition *old = definition_load(*stream);
	Definition *new = definition_read_as(*stream, query);
	Stream *upstream;

	/* The rows that wait for partners have only the columns that the old query reads. */
	if (definition_has_joins(old))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the conditions of a recording with a join on time cannot be changed"),
				stream_hint_at_adoption(*stream));
	check_stream_query(new);
	locks_take_cascades(*stream);
	locks_take_results(*stream);
	upstream = lock_sources(*stream, old, new);
	*stream = run_pass(*stream);
	new = install_query(*stream, query, old, new, upstream);
	sql_return_to(caller);
	create_check_plans(*stream);
	return new->columns->natts != old->columns->natts;
}
